package rotate

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/imgforge/imgforge/internal/kubeclient"
	"github.com/imgforge/imgforge/internal/lists"
	"github.com/imgforge/imgforge/internal/secrets"
	"github.com/imgforge/imgforge/render/kube"
)

// This file brings up to date the API objects that hold copies of an authority, or tokens.

const (
	rootCAName = "kube-root-ca.crt"
	// requestAuthorities tells aggregated API servers, the controller manager and the scheduler whom to trust.
	requestAuthorities = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication"
)

var requestAuthorityKey = map[secrets.Subject]string{ca: "client-ca-file", frontProxyCA: "requestheader-client-ca-file"}

func get[T any](ctx context.Context, api *kubeclient.Client, path string) (object T, err error) {
	data, err := api.Do(ctx, http.MethodGet, path, nil)
	if err == nil {
		err = json.Unmarshal(data, &object)
	}
	return object, err
}

// list reads the objects at a path that match a field selector, which may be empty, a page at a time.
func list[T any](ctx context.Context, api *kubeclient.Client, path, selector string) (items []T, err error) {
	query := url.Values{"limit": {"500"}, "fieldSelector": {selector}}
	for {
		page, err := get[struct {
			Metadata metav1.ListMeta
			Items    []T
		}](ctx, api, path+"?"+query.Encode())
		items = append(items, page.Items...)
		if err != nil || page.Metadata.Continue == "" {
			return items, err
		}
		query.Set("continue", page.Metadata.Continue)
	}
}

// patch sends a merge patch. It is no failure if the object has been deleted meanwhile.
func (p *Plan) patch(ctx context.Context, path string, patch any) error {
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	if _, err := p.api.Do(ctx, http.MethodPatch, path, body); !kubeclient.HasStatus(err, http.StatusNotFound) {
		return err
	}
	return nil
}

type fields = map[string]any

// secretPath takes NAMESPACE/NAME.
func secretPath(secret string) string {
	namespace, name, _ := strings.Cut(secret, "/")
	return "/api/v1/namespaces/" + url.PathEscape(namespace) + "/secrets/" + url.PathEscape(name)
}

// isCurrent reports whether a bundle has the new authority and, in the last phase, no other.
func (p *Plan) isCurrent(bundle string) bool {
	certificates := certificatesIn(bundle)
	return slices.ContainsFunc(certificates, isOf(p.rotation.New)) &&
		(p.rotation.Phase != secrets.Drop || len(lists.Filter(certificates, isOf(p.rotation.New))) == len(certificates))
}

// awaitRootCA waits until the controller manager has given every namespace the bundle that pods mount.
func (p *Plan) awaitRootCA(ctx context.Context) error {
	return p.await(ctx, "waiting for "+rootCAName+" in every namespace", func(ctx context.Context) error {
		namespaces, err := list[corev1.Namespace](ctx, p.api, "/api/v1/namespaces", "status.phase=Active")
		if err != nil {
			return err
		}
		copies, err := list[corev1.ConfigMap](ctx, p.api, "/api/v1/configmaps", "metadata.name="+rootCAName)
		if err != nil {
			return err
		}
		current := map[string]bool{}
		for _, c := range copies {
			current[c.Namespace] = p.isCurrent(c.Data["ca.crt"])
		}
		for _, namespace := range namespaces {
			if !current[namespace.Name] {
				return fmt.Errorf("the namespace %s does not have it yet", namespace.Name)
			}
		}
		return nil
	})
}

func (p *Plan) awaitRequestAuthorities(ctx context.Context) error {
	return p.await(ctx, "waiting for extension-apiserver-authentication", func(ctx context.Context) error {
		object, err := get[corev1.ConfigMap](ctx, p.api, requestAuthorities)
		if err == nil && !p.isCurrent(object.Data[requestAuthorityKey[p.Subject]]) {
			return errors.New("it lacks the new authority")
		}
		return err
	})
}

// pruneRequestAuthorities removes the old authority from requestAuthorities. The API servers only ever add to it, so whatever
// reads it would accept that authority until it expires.
func (p *Plan) pruneRequestAuthorities(ctx context.Context) error {
	key := requestAuthorityKey[p.Subject]
	return p.await(ctx, "taking the old authority out of extension-apiserver-authentication", func(ctx context.Context) error {
		object, err := get[corev1.ConfigMap](ctx, p.api, requestAuthorities)
		if err != nil || p.isCurrent(object.Data[key]) {
			return err
		}
		err = p.patch(ctx, requestAuthorities, fields{"data": fields{key: p.rotation.New.Public}})
		return errors.Join(err, errors.New("it has the old authority")) // the next check shows whether that stays out
	})
}

// revokeTokens deletes the bootstrap tokens that imgforge has made and the masters' configs no longer have.
func (p *Plan) revokeTokens(ctx context.Context) error {
	return p.await(ctx, "deleting the pools' former tokens", func(ctx context.Context) error {
		tokens, err := list[corev1.Secret](ctx, p.api, "/api/v1/namespaces/kube-system/secrets",
			"type="+string(corev1.SecretTypeBootstrapToken))
		for _, token := range tokens {
			role, isOurs := kube.TokenRole(string(token.Data["description"]))
			if !isOurs || strings.Contains(p.masters[0].Wanted[kube.TokenPath(role)].Text, "name: "+token.Name+"\n") {
				continue
			}
			if _, err := p.api.Do(ctx, http.MethodDelete, secretPath("kube-system/"+token.Name), nil); err != nil {
				return err
			}
		}
		return err
	})
}

// keyID returns the name by which a token's header refers to a service account key.
func keyID(key secrets.Key) string {
	block, _ := pem.Decode([]byte(key.Public))
	sum := sha256.Sum256(block.Bytes)
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

func (p *Plan) tokenSecrets(ctx context.Context) ([]corev1.Secret, error) {
	return list[corev1.Secret](ctx, p.api, "/api/v1/secrets", "type="+string(corev1.SecretTypeServiceAccountToken))
}

// staleTokenSecrets returns, as NAMESPACE/NAME, the Secrets with a service account's token that the new key has not signed.
func (p *Plan) staleTokenSecrets(ctx context.Context) (stale []string, err error) {
	all, err := p.tokenSecrets(ctx)
	for _, secret := range all {
		encoded, _, _ := strings.Cut(string(secret.Data["token"]), ".")
		header, _ := base64.RawURLEncoding.DecodeString(encoded) // what cannot be read is stale
		if encoded != "" && !strings.Contains(string(header), keyID(p.rotation.New)) {
			stale = append(stale, secret.Namespace+"/"+secret.Name)
		}
	}
	return stale, err
}

// renewTokenSecrets removes the stale tokens from their Secrets, which the controller manager then fills again.
func (p *Plan) renewTokenSecrets(ctx context.Context) error {
	return p.await(ctx, "replacing the tokens in Secrets", func(ctx context.Context) error {
		stale, err := p.staleTokenSecrets(ctx)
		for _, secret := range stale {
			if err := p.patch(ctx, secretPath(secret), fields{"data": fields{"token": nil}}); err != nil {
				return fmt.Errorf("%s: %w", secret, err)
			}
		}
		if len(stale) > 0 {
			return fmt.Errorf("the old key has signed %s", some(stale))
		}
		return err
	})
}
