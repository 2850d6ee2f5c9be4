package etcd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/internal/atomicfile"
	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/internal/progress"
)

// SnapshotSource returns the master to take a snapshot from: the named one, or one in the quorum. After the loss of
// a majority it is the one survivor, whose data may lack the last writes.
func (s *Status) SnapshotSource(name string) (MasterReport, error) {
	candidates := s.in(InQuorum)
	switch {
	case name != "":
		candidates = slices.DeleteFunc(slices.Clone(s.Masters), func(m MasterReport) bool { return m.Name != name })
		if len(candidates) == 0 {
			return MasterReport{}, diag.Errorf(diag.Pos{}, "unknown-node", "%q is not a listed master", name).
				WithHint("%s", diag.Suggest(name, namesOf(s.Masters))).Err()
		}
	case len(candidates) == 0 && len(s.in(NoQuorum)) == 1:
		candidates = s.in(NoQuorum)
	case len(candidates) == 0:
		return MasterReport{}, fmt.Errorf("etcd has no quorum; --node takes one master's data as it is:\n%s", s.Faults())
	}
	return candidates[0], nil
}

// Save takes a snapshot from a master. The file appears only once it has been verified.
func Save(ctx context.Context, login cluster.Login, from MasterReport, file string) (*Snapshot, error) {
	out, err := atomicfile.Create(file, 0o600)
	if err != nil {
		return nil, err
	}
	defer out.Discard()
	task := progress.Start(ctx, "saving a snapshot from "+from.Name, 0)
	defer task.Done()
	if from.State == InQuorum {
		err = receiveSnapshot(ctx, login, from.target, task.Writer(out))
	} else {
		err = login.Stream(ctx, from.target, script, nil, task.Writer(out), "database")
	}
	if err != nil {
		return nil, from.target.Wrap("take a snapshot of", err)
	}
	s, err := ReadSnapshot(out.Name())
	if findings, isInput := errors.AsType[diag.List](err); isInput {
		return nil, fmt.Errorf("%s sent no whole snapshot: %s", from.Name, findings[0].Message)
	} else if err != nil {
		return nil, err
	}
	s.File = file
	return s, out.Commit()
}

func receiveSnapshot(ctx context.Context, login cluster.Login, from *cluster.Target, out io.Writer) error {
	stream, toStream := io.Pipe()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		err := login.Stream(ctx, from, script, nil, toStream, "snapshot")
		toStream.CloseWithError(err)
		return err
	})
	group.Go(func() error {
		err := decodeSnapshot(out, stream)
		stream.CloseWithError(err)
		return err
	})
	return group.Wait()
}

// decodeSnapshot joins the parts that /v3/maintenance/snapshot sends.
func decodeSnapshot(out io.Writer, stream io.Reader) error {
	decoder := json.NewDecoder(stream)
	for {
		var part struct {
			Result struct{ Blob []byte }
			Error  *struct{ Message string }
		}
		switch err := decoder.Decode(&part); {
		case err == io.EOF:
			return nil
		case err != nil:
			return err
		case part.Error != nil:
			return errors.New(diag.Printable(part.Error.Message))
		}
		if _, err := out.Write(part.Result.Blob); err != nil {
			return err
		}
	}
}
