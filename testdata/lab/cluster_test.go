//go:build lab

package lab_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/imgforge/imgforge/render/nodetest"
	"github.com/imgforge/imgforge/testdata/lab"
)

// cluster is a project and its machines.
type cluster struct {
	project
	nodes     machines
	api, etcd *http.Client
}

type machines map[string]*lab.Node

var threeMasters = []string{"m1", "m2", "m3"}

// newCluster renders a project. Its machines are off.
func newCluster(t testing.TB, names ...string) *cluster {
	t.Helper()
	return newProject(t, names...).cluster(names...)
}

func (p project) cluster(names ...string) *cluster {
	p.t.Helper()
	c := &cluster{project: p, nodes: machines{}}
	c.render(names...)
	return c
}

// render gives machines their current images and configs, for their next installation.
func (c *cluster) render(names ...string) (output string) {
	c.t.Helper()
	output = c.imgforge(0, "render")
	for _, name := range names {
		c.provide(name, c.site.image(c.t, roleOf(name), false))
	}
	return output
}

// provide gives a machine an image, and its config from out/.
func (c *cluster) provide(name string, image *lab.Image) {
	c.t.Helper()
	if c.nodes[name] == nil {
		c.nodes[name] = lab.NewNode(c.t, name, nil, nil)
	}
	n := c.nodes[name]
	n.Image, n.Config = image, []byte(c.read("out/"+name+".ign"))
	if c.etcd == nil && roleOf(name) == "master" {
		config := nodetest.Parse(c.t, n.Config)
		pki := func(name string) string { return config.Text(c.t, "/etc/kubernetes/pki/"+name) }
		c.etcd = newClient(c.t, pki("etcd/ca.crt"), pki("etcd/healthcheck-client.crt"), pki("etcd/healthcheck-client.key"))
		c.api = newClient(c.t, pki("ca.crt"), embedded(c.t, config, "client-certificate-data"),
			embedded(c.t, config, "client-key-data"))
	}
}

// embedded returns a value of the administrator's kubeconfig.
func embedded(t testing.TB, master *nodetest.Node, key string) string {
	_, rest, _ := strings.Cut(master.Text(t, "/etc/kubernetes/admin.conf"), key+": ")
	var value []byte
	must(t, json.Unmarshal([]byte(`"`+strings.Fields(rest)[0]+`"`), &value))
	return string(value)
}

func newClient(t testing.TB, authority, certificate, key string) *http.Client {
	pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
	must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(authority))
	return &http.Client{Timeout: 3 * time.Second, Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}}, DisableKeepAlives: true,
	}}
}

func (c *cluster) each(names []string, do func(*lab.Node)) {
	c.t.Helper()
	for _, name := range names {
		do(c.nodes[name])
	}
}

func (c *cluster) powerOn(names ...string)  { c.each(names, (*lab.Node).PowerOn) }
func (c *cluster) cutPower(names ...string) { c.each(names, (*lab.Node).CutPower) }
func (c *cluster) wipe(names ...string)     { c.each(names, (*lab.Node).Wipe) }

// call sends JSON, or with no body asks for it, and reads the answer into result.
func call(client *http.Client, url, body string, result any) error {
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode >= 300 {
		return errors.Join(err, fmt.Errorf("%s: %s: %s", url, response.Status, answer))
	}
	return json.Unmarshal(answer, result)
}

func (c *cluster) askEtcd(master, path, body string, result any) error {
	return call(c.etcd, "https://"+addressOf(master)+":2379/v3/"+path, body, result)
}

func (c *cluster) askAPI(host, path, body string, result any) error {
	return call(c.api, "https://"+host+":6443"+path, body, result)
}

// awaitVoters waits until each master says that etcd's members are exactly these, and all vote. It returns their IDs.
func (c *cluster) awaitVoters(masters ...string) (ids map[string]string) {
	c.t.Helper()
	ids = map[string]string{}
	lab.Await(c.t, fmt.Sprint("the voters ", masters), func() error {
		for _, master := range masters {
			var list struct {
				Members []struct {
					ID, Name  string
					IsLearner bool
				}
			}
			if err := c.askEtcd(master, "cluster/member/list", `{"linearizable":true}`, &list); err != nil {
				return err
			}
			var voters []string
			for _, m := range list.Members {
				if !m.IsLearner {
					voters, ids[m.Name] = append(voters, m.Name), m.ID
				}
			}
			slices.Sort(voters)
			if !slices.Equal(voters, masters) || len(list.Members) != len(masters) {
				return fmt.Errorf("%s has %+v", master, list.Members)
			}
		}
		return nil
	})
	return ids
}

// awaitReady waits until the endpoint says that nodes are Ready.
func (c *cluster) awaitReady(names ...string) {
	c.t.Helper()
	type condition struct{ Type, Status string }
	for _, name := range names {
		lab.Await(c.t, name+" to be Ready", func() error {
			var node struct {
				Status struct{ Conditions []condition }
			}
			if err := c.askAPI(vip, "/api/v1/nodes/"+name, "", &node); err != nil ||
				slices.Contains(node.Status.Conditions, condition{"Ready", "True"}) {
				return err
			}
			return fmt.Errorf("it has %v", node.Status.Conditions)
		})
	}
}

// awaitServing waits until the API servers of masters are ready.
func (c *cluster) awaitServing(masters ...string) {
	c.t.Helper()
	c.each(masters, func(n *lab.Node) { n.Await("curl --silent --fail --insecure https://127.0.0.1:6443/readyz") })
}

// awaitOneHolder waits until exactly one of the masters has the VIP, and the API answers there.
func (c *cluster) awaitOneHolder(masters ...string) {
	c.t.Helper()
	lab.Await(c.t, "one holder of the VIP", func() error {
		holders := slices.DeleteFunc(slices.Clone(masters), func(name string) bool {
			return !strings.Contains(c.nodes[name].Must("ip -brief address"), " "+vip+"/")
		})
		if len(holders) != 1 {
			return fmt.Errorf("it is on %v", holders)
		}
		return c.askAPI(vip, "/version", "", new(any))
	})
}
