package rotate

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// These keys of etcd enclose the Secrets. The character after "/" is "0".
const firstSecret, afterSecrets = "/registry/secrets/", "/registry/secrets0"

// staleSecrets reads etcd itself. It counts the Secrets, and returns as NAMESPACE/NAME those that are not under the new key.
func (p *Plan) staleSecrets(ctx context.Context) (stale []string, count int, err error) {
	conn, err := p.o.Client.Dial(ctx, p.masters[0])
	if err != nil {
		return nil, 0, err
	}
	defer conn.Close()
	prefix := []byte("k8s:enc:secretbox:v1:" + p.rotation.New.Name + ":")
	for from := []byte(firstSecret); ; {
		request, _ := json.Marshal(fields{"key": from, "range_end": []byte(afterSecrets), "limit": 100}) // it always encodes
		var page struct {
			More bool
			Kvs  []struct{ Key, Value []byte }
		}
		answer, err := conn.Request(ctx, script, nil, "key_names", string(request))
		if err == nil {
			err = json.Unmarshal(answer, &page)
		}
		if err != nil {
			return nil, 0, p.masters[0].Wrap("read etcd on", err)
		}
		for _, kv := range page.Kvs {
			count, from = count+1, append(kv.Key, 0)
			if !bytes.HasPrefix(kv.Value, prefix) {
				stale = append(stale, strings.TrimPrefix(string(kv.Key), firstSecret))
			}
		}
		if !page.More {
			return stale, count, nil
		}
	}
}

// rewriteSecrets gives each stale Secret an empty patch. An API server stores an unchanged object again if it has read it
// with another key than its first.
func (p *Plan) rewriteSecrets(ctx context.Context) error {
	return p.await(ctx, "rewriting the Secrets", func(ctx context.Context) error {
		stale, _, err := p.staleSecrets(ctx)
		if err != nil || len(stale) == 0 {
			return err
		}
		for _, secret := range stale {
			if failure := p.patch(ctx, secretPath(secret), fields{}); failure != nil && err == nil {
				err = fmt.Errorf("%s: %w", secret, failure)
			}
		}
		// This round may have taken all the time there is, so it looks again itself.
		stale, _, unread := p.staleSecrets(ctx)
		if len(stale) > 0 {
			return errors.Join(fmt.Errorf("these are not under the new key: %s", some(stale)), err)
		}
		return unread
	})
}

func (p *Plan) proveRewritten(ctx context.Context) error {
	return p.await(ctx, "proving that the old key is not in use", func(ctx context.Context) error {
		stale, count, err := p.staleSecrets(ctx)
		if err != nil {
			return err
		} else if len(stale) > 0 {
			return fmt.Errorf("these Secrets are not under the new key: %s", some(stale))
		}
		p.provef("The API servers run with the new key alone, and every Secret in etcd is under it (%d).", count)
		return nil
	})
}
