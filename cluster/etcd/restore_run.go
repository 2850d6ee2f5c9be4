package etcd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/internal/progress"
	"github.com/imgforge/imgforge/internal/secrets"
	"github.com/imgforge/imgforge/render/kube"
)

// Run carries the plan out, and waits up to timeout for the cluster. After an interruption, plan and run again.
func (p *RestorePlan) Run(
	ctx context.Context, login cluster.Login, workers []*cluster.Target, timeout time.Duration, say func(string),
) error {
	step := func(on []*cluster.Target, name string, args ...string) error {
		var group errgroup.Group
		for _, t := range on {
			group.Go(func() error {
				if err := login.Stream(ctx, t, restoreScript, nil, io.Discard, name, args...); err != nil {
					return t.Wrap("restore", err)
				}
				return nil
			})
		}
		return group.Wait()
	}
	if !p.Resumed {
		say("unpacking the snapshot on " + p.First)
		if err := p.stage(ctx, login); err != nil {
			return fmt.Errorf("%w; the cluster is as it was", p.first[0].Wrap("unpack the snapshot on", err))
		}
	}
	for _, phase := range []struct {
		says string
		done bool
		run  func() error
	}{
		{"stopping the control plane", p.Resumed, func() error { return step(p.masters, "stop") }},
		{"setting the former data aside", p.Resumed, func() error { return step(p.joining, "set_aside", p.Aside) }},
		{"putting the snapshot in place", p.Resumed, func() error { return step(p.first, "swap", p.Aside) }},
		{"giving the masters the encryption keys", p.Keys == nil, func() error { return p.giveKeys(ctx, login) }},
		{"starting the control plane", false, func() error { return step(p.masters, "start") }},
		{"waiting for etcd and the API servers", false, func() error { return p.await(ctx, login, timeout) }},
		{"restarting the kubelets", false, func() error { return restartKubelets(ctx, login, workers, say) }},
		{"cleaning up", false, func() error { return step(p.first, "finish") }},
	} {
		if phase.done {
			continue
		}
		say(phase.says)
		task := progress.Start(ctx, phase.says, 0)
		err := phase.run()
		task.Done()
		if err != nil {
			return fmt.Errorf("%v; the restore is unfinished, so run the same command again", err)
		}
	}
	return nil
}

func (p *RestorePlan) stage(ctx context.Context, login cluster.Login) error {
	file, err := os.Open(p.Snapshot.File)
	if err != nil {
		return err
	}
	defer file.Close()
	task := progress.Start(ctx, "sending the snapshot to "+p.First, p.Snapshot.Size)
	defer task.Done()
	return login.Stream(ctx, p.first[0], restoreScript, task.Reader(file), io.Discard, "stage",
		p.Snapshot.SHA256, strconv.FormatInt(p.Snapshot.Size, 10), p.tool, strconv.FormatInt(p.bump, 10))
}

// giveKeys first raises each master's count of the key's phases, which keeps an older checkout from taking the keys away.
func (p *RestorePlan) giveKeys(ctx context.Context, login cluster.Login) error {
	for i, t := range p.masters {
		put := func(file, text, mode string) error {
			return login.Stream(ctx, t, restoreScript, strings.NewReader(text), io.Discard, "put",
				file, strconv.Itoa(len(text)), mode)
		}
		counts := kube.WithRotationOf(secrets.Encryption, p.states[i].Rotations, p.Keys[kube.RotationsFile].Text)
		err := put(kube.RotationsFile, counts, "644")
		if err == nil {
			err = put(kube.EncryptionFile, p.Keys[kube.EncryptionFile].Text, "600")
		}
		if err != nil {
			return t.Wrap("restore", err)
		}
	}
	return nil
}

func (p *RestorePlan) await(ctx context.Context, login cluster.Login, timeout time.Duration) error {
	return cluster.Await(ctx, timeout, func(ctx context.Context) error {
		status, err := Inspect(ctx, login, p.masters)
		if err != nil {
			return err
		}
		if len(status.in(InQuorum)) < len(p.masters) || !status.Healthy() {
			return errors.New("etcd is not whole yet:\n" + status.Faults())
		}
		for _, t := range p.masters {
			if err := login.APIServerReady(ctx, t); err != nil {
				return err
			}
		}
		return nil
	})
}

// restartKubelets has nodes drop what they have cached from before a restore. A node that cannot be reached catches up
// by itself, as the raised revision ends its watches.
func restartKubelets(ctx context.Context, login cluster.Login, nodes []*cluster.Target, say func(string)) error {
	failures := make([]error, len(nodes))
	var group errgroup.Group
	group.SetLimit(16)
	for i, t := range nodes {
		group.Go(func() error {
			_, failures[i] = login.Request(ctx, t, restoreScript, "restart_kubelet")
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, err := range failures {
		if err != nil {
			say(fmt.Sprintf("the kubelet of %s was not restarted, and catches up by itself: %v", nodes[i].Name, err))
		}
	}
	return nil
}
