package rotate

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"

	"github.com/imgforge/imgforge/cluster"
	"github.com/imgforge/imgforge/internal/keyscan"
	"github.com/imgforge/imgforge/internal/lists"
	"github.com/imgforge/imgforge/internal/secrets"
)

func certificatesIn(text string) []*x509.Certificate { return keyscan.Certificates([]byte(text)) }

// isOf returns a test for the certificates of an authority. A renewed one has the same key.
func isOf(authority secrets.Key) func(*x509.Certificate) bool {
	key := certificatesIn(authority.Public)[0].RawSubjectPublicKeyInfo
	return func(c *x509.Certificate) bool { return bytes.Equal(c.RawSubjectPublicKeyInfo, key) }
}

func (p *Plan) provef(format string, args ...any) {
	p.Proofs = append(p.Proofs, fmt.Sprintf(format, args...))
}

// acceptsNew fails unless the new key is accepted.
func acceptsNew(r secrets.Rotation, accepts func(secrets.Key) (bool, error)) error {
	accepted, err := accepts(r.New)
	if err == nil && !accepted {
		return errors.New("it refuses the new key")
	}
	return err
}

// onlyNew fails unless the old key is refused. The new one must be accepted in the same way, or the refusal would prove nothing.
func onlyNew(r secrets.Rotation, accepts func(secrets.Key) (bool, error)) error {
	if err := acceptsNew(r, accepts); err != nil {
		return err
	}
	accepted, err := accepts(r.Old)
	if err == nil && accepted {
		return errors.New("it accepts the old key")
	}
	return err
}

// askMasters holds a check against each port at which a master uses the subject.
func (p *Plan) askMasters(ctx context.Context, check func(secrets.Rotation, func(secrets.Key) (bool, error)) error) error {
	for _, master := range p.masters {
		for _, t := range trialsOf(p.Subject, master) {
			err := check(p.rotation, func(key secrets.Key) (bool, error) {
				if err := p.prepare(ctx, &t, key); err != nil {
					return false, err
				}
				return t.run(ctx, p.o.Client.Login)
			})
			if err != nil {
				return fmt.Errorf("%s, at %s: %w", master.Name, t.address, err)
			}
		}
	}
	return nil
}

func (p *Plan) proveAccepted(ctx context.Context) error {
	return p.await(ctx, "checking that the new key is accepted",
		func(ctx context.Context) error { return p.askMasters(ctx, acceptsNew) })
}

func (p *Plan) proveRefused(ctx context.Context) error {
	err := p.await(ctx, "proving that the old key is refused",
		func(ctx context.Context) error { return p.askMasters(ctx, onlyNew) })
	if err != nil {
		return err
	}
	who, what := "API server", "certificate of the new CA"
	if p.Subject == etcdCA {
		who = "etcd"
	} else if p.Subject == secrets.ServiceAccount {
		what = "token of the new key"
	}
	masters := lists.Ranges(lists.Map(p.masters, func(t *cluster.Target) string { return t.Name }))
	p.provef("On %s, the %s accepts a %s and refuses one of the old.", strings.Join(masters, ", "), who, what)
	return nil
}
