package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/cluster/etcd"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/gitignore"
	"github.com/imgforge/imgforge/internal/secrets"
	"github.com/imgforge/imgforge/profiles"
	"github.com/imgforge/imgforge/render"
	"github.com/imgforge/imgforge/render/nodestate"
)

func newEtcdSnapshotCommand(a *app) *cobra.Command {
	var f loginFlags
	var node string
	var force bool
	cmd := &cobra.Command{
		Use:   "snapshot FILE [--node N] [--force]",
		Short: "Save and verify a snapshot of etcd",
		Long: `Take a snapshot from a master over SSH, verify it, and write it to FILE with mode 0600.
Git is told to ignore it. To restore it you also need the project's secrets/.`,
		Example: "  imgforge etcd snapshot before-upgrade.db",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			file := args[0]
			if err := needNames(cmd, "node"); err != nil {
				return err
			}
			if info, err := os.Stat(file); file == "" || file == "-" || err == nil && !info.Mode().IsRegular() {
				return usagef("%q is not a file to write the snapshot to", file)
			} else if err == nil && !force {
				return diag.Errorf(diag.Pos{File: file}, "exists", "the file exists").
					WithHint("choose another name, or replace it with --force").Err()
			}
			return a.withEtcd(cmd, &f, func(login cluster.Login, s *etcd.Status) error {
				return a.snapshot(cmd, login, s, node, file)
			})
		},
	}
	f.add(cmd)
	cmd.Flags().StringVar(&node, "node", "", "take it from the master of this `name`, even without a quorum")
	cmd.Flags().BoolVar(&force, "force", false, "replace FILE if it exists")
	return cmd
}

func (a *app) snapshot(cmd *cobra.Command, login cluster.Login, s *etcd.Status, node, file string) error {
	from, err := s.SnapshotSource(node)
	if err != nil {
		return err
	}
	if from.State == etcd.NoQuorum {
		a.notef("warning: %s is in no quorum, so its data may lack the last writes", from.Name)
	}
	if err := gitignore.Files(cmd.Context(), filepath.Dir(file), filepath.Base(file)); err != nil {
		return err
	}
	snapshot, err := etcd.Save(a.withProgress(cmd.Context()), login, from, file)
	if err != nil {
		return err
	}
	return a.print(snapshot, "wrote %s from %s (%s)\n", file, from.Name, describeSnapshot(snapshot))
}

func describeSnapshot(s *etcd.Snapshot) string {
	return fmt.Sprintf("%s, %d keys, revision %d", humanize.IBytes(uint64(s.Size)), s.Keys, s.Revision)
}

type restoreFlags struct {
	loginFlags
	confirmFlags
	force, again bool
	timeout      time.Duration
}

func newEtcdRestoreCommand(a *app) *cobra.Command {
	var f restoreFlags
	cmd := &cobra.Command{
		Use:   "restore FILE [--dry-run] [--yes]",
		Short: "Replace all of etcd's data with a snapshot",
		Long: `Verify a snapshot, stop the control plane, and start it again from the snapshot. Whatever
was written since is gone from the cluster; the former data stays in a folder on each master.
Every listed master must be on. It may be running, blank, or waiting for a lost majority.
If the restore is interrupted, run it again.`,
		Example: "  imgforge etcd restore before-upgrade.db --dry-run",
		Args:    cobra.ExactArgs(1),
		RunE:    func(cmd *cobra.Command, args []string) error { return a.restore(cmd, &f, args[0]) },
	}
	f.loginFlags.add(cmd)
	f.confirmFlags.add(cmd)
	cmd.Flags().BoolVar(&f.force, "force", false, "restore a snapshot even if it seems to be of another cluster")
	cmd.Flags().BoolVar(&f.again, "again", false, "restore the snapshot of the last restore once more")
	cmd.Flags().DurationVar(&f.timeout, "timeout", 10*time.Minute, "how long the cluster may take to be healthy again")
	return cmd
}

func (a *app) restore(cmd *cobra.Command, f *restoreFlags, file string) error {
	ctx := a.withProgress(cmd.Context())
	snapshot, err := etcd.ReadSnapshot(file)
	if err != nil {
		return err
	}
	var nodes []*cluster.Target
	var masters int
	var ours secrets.Cluster
	err = a.withProject(func(w *render.Workspace) (err error) {
		listed := slices.DeleteFunc(slices.Clone(w.Project.Nodes), func(n *profiles.Node) bool { return !n.Role.Kubernetes })
		if nodes, err = cluster.TargetsWith(ctx, w, listed, cluster.ToReach); err != nil {
			return err
		}
		masters = len(w.Project.Masters)
		if masters == 0 {
			return diag.Errorf(diag.Pos{File: profiles.ClusterFileName}, "etcd-restore", "the project lists no master").Err()
		}
		if err := f.setAddresses(w.Project, nodes); err != nil {
			return err
		}
		return w.WithSecrets(ctx, func(store *secrets.Store) error {
			ours = store.Cluster
			return nil
		})
	})
	if err == nil && !f.force {
		err = snapshot.CheckCluster(nodes[0].Wanted, ours.Rotations)
	}
	if err != nil {
		return err
	}
	login, done, err := a.login(&f.loginFlags, cmd.InOrStdin())
	defer done()
	if err != nil {
		return err
	}
	plan, err := etcd.PlanRestore(ctx, login, nodes[:masters],
		etcd.RestoreOptions{Snapshot: snapshot, Again: f.again, Now: a.now()})
	if err != nil {
		return err
	}
	steps, former := restoreSteps(plan), snapshot.FormerKeys(ours)
	if len(former) > 0 {
		steps = slices.Insert(steps, 1,
			"Give the masters back the encryption key that the snapshot needs: "+strings.Join(former, ", "))
	}
	a.printSteps(fmt.Sprintf("To restore %s (%s):", file, describeSnapshot(snapshot)), steps)
	return a.runPlan(cmd, f.confirmFlags, plan, func() (err error) {
		// After a rotation, a master may also have been installed from a config with a key that is too old.
		if len(ours.Rotations.History[secrets.Encryption].Former) > 0 {
			plan.Keys, err = a.readmitKeys(ctx, former)
			if err != nil {
				return err
			}
		}
		if err := plan.Run(ctx, login, nodes[masters:], f.timeout, func(line string) { a.notef("%s", line) }); err != nil {
			return err
		}
		a.notef("Restored. The former data is in the folders before-restore-* beside etcd's data on the masters.")
		a.noteUndoneRotations(snapshot, ours)
		return nil
	})
}

// noteUndoneRotations says what a restored snapshot has brought back of former keys.
func (a *app) noteUndoneRotations(snapshot *etcd.Snapshot, ours secrets.Cluster) {
	isReadmitted := func(k secrets.Key) bool { return k.Readmitted }
	if len(snapshot.FormerKeys(ours)) > 0 || slices.ContainsFunc(ours.Accepted(secrets.Encryption), isReadmitted) {
		a.notef("The masters have a former encryption key again, and secrets/ has changed: back it up, and hand it on. " +
			"Run `imgforge certs rotate encryption` to be rid of the key.")
	}
	for _, authority := range snapshot.UndoneRotations(ours) {
		a.notef("The snapshot has brought back copies of a former %s, and pods may have started with those. "+
			"Finish any rotation that is under way, and then run `imgforge certs rotate %[1]s`.", authority)
	}
	if dropped := ours.Rotations.History[secrets.ServiceAccount].Dropped; !dropped.IsZero() {
		a.notef("If the snapshot is from before %s, the service accounts' tokens in its Secrets are refused. "+
			"`imgforge certs rotate service-account` replaces them.", dropped.Format(time.RFC3339))
	}
}

// readmitKeys puts former encryption keys back into the masters' configs, and returns a master's state.
func (a *app) readmitKeys(ctx context.Context, names []string) (master nodestate.State, err error) {
	err = a.withProject(func(w *render.Workspace) error {
		if len(names) > 0 {
			if err := w.ChangeSecrets(ctx, func(store *secrets.Store) error { return store.Readmit(names) }); err != nil {
				return err
			}
		}
		masters, err := cluster.TargetsWith(ctx, w, w.Project.Masters[:1], cluster.ToReach)
		if err == nil {
			master = masters[0].Wanted
		}
		w.Warnings, w.Notices = nil, nil // they have been printed
		return err
	})
	return master, err
}

func restoreSteps(p *etcd.RestorePlan) []string {
	steps := []string{
		"Stop the control plane. Pods keep running.",
		"Move etcd's data on each master to the folder " + p.Aside + " beside it. All that is newer than the snapshot is undone.",
		"Start " + p.First + " from the snapshot.",
	}
	if p.Resumed {
		steps = []string{"Go on with an interrupted restore, which has given " + p.First + " this snapshot; --again starts over."}
	}
	if len(p.Joining) > 0 {
		steps = append(steps, "Have "+strings.Join(p.Joining, ", ")+" join it.")
	}
	return append(steps, "Restart the kubelets.")
}
