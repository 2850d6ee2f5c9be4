//go:build lab

package lab_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/imgforge/imgforge/internal/lists"
	"github.com/imgforge/imgforge/render/kube"
	"github.com/imgforge/imgforge/testdata/lab"
)

const (
	strictTimeout = time.Minute
	strictPause   = 300 * time.Millisecond

	vipURL      = "https://" + vip + ":6443"
	serviceURL  = "https://10.96.0.1"
	workloadURL = "http://10.96.0.80/health"
)

// The ways by which a strictClient asks.
const (
	byNewConnection  = "the VIP"
	byKeptConnection = "a kept connection to the VIP"
	byService        = "the Service kubernetes"
	byWorkload       = "the workload's Service"
)

// unavoidable matches the answers to a request that is under way in the very instant in which etcd changes its leader, or
// an API server closes its connections. More than mostUnavoidable between two checks would not be chance.
var unavoidable = regexp.MustCompile(`"message":"(etcdserver: leader changed|apiserver is shutting down)"`)

const mostUnavoidable = 2

// strictClient writes and reads all the time, and takes every other failed request for a fault. It asks the VIP over new
// connections and over one that it keeps, as client-go does. It asks Services from each node in turn, but for those
// that are cordoned or not Ready.
type strictClient struct {
	cluster *cluster
	ctx     context.Context
	cancel  func()
	group   sync.WaitGroup

	mutex        sync.Mutex
	config       *tls.Config
	kept         *http.Client
	from         machines
	rounds       map[string]int // that succeeded, by way
	acknowledged []string       // the names of ConfigMaps
	failures     []string
	slowest      time.Duration
}

// strictClient starts with the administrator's credentials, and returns once each way has worked. It asks Services
// from the named nodes, or else from all that are on.
func (c *cluster) strictClient(from ...string) *strictClient {
	c.t.Helper()
	s := &strictClient{cluster: c, rounds: map[string]int{}}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	c.t.Cleanup(s.stop)
	s.useTLS(c.api.Transport.(*http.Transport).TLSClientConfig)
	s.askFrom(from...)
	lab.Await(c.t, "the API", func() error { return s.writeAndRead(s.fresh(nil), vipURL) })
	s.repeat(func() { s.count(byNewConnection, func() error { return s.writeAndRead(s.fresh(nil), vipURL) }) })
	s.repeat(func() { s.count(byKeptConnection, func() error { return s.writeAndRead(s.keeping(), vipURL) }) })
	s.repeat(s.fromEachNode(byService, func(client *http.Client) error { return s.writeAndRead(client, serviceURL) }))
	s.awaitRounds(byNewConnection, byKeptConnection, byService)
	return s
}

// askFrom limits the nodes from which Services are asked. A node that is to go down without a cordon must be left out.
func (s *strictClient) askFrom(names ...string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.from = maps.Clone(s.cluster.nodes)
	maps.DeleteFunc(s.from, func(name string, n *lab.Node) bool {
		return !n.IsOn() || names != nil && !slices.Contains(names, name)
	})
}

// useKubeconfig replaces the credentials and the trusted authorities with those of a kubeconfig's text.
func (s *strictClient) useKubeconfig(text string) {
	s.cluster.t.Helper()
	config, err := kube.ClientTLS(text)
	must(s.cluster.t, err)
	s.useTLS(config)
}

func (s *strictClient) useTLS(config *tls.Config) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.config = config
	transport := &http.Transport{TLSClientConfig: config.Clone(), ForceAttemptHTTP2: true, IdleConnTimeout: strictTimeout}
	s.kept = &http.Client{Timeout: strictTimeout, Transport: transport}
}

func (s *strictClient) keeping() *http.Client {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.kept
}

// fresh returns a client that connects for each request: from a node, or with nil from the test.
func (s *strictClient) fresh(from *lab.Node) *http.Client {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	transport := &http.Transport{TLSClientConfig: s.config.Clone(), DisableKeepAlives: true}
	if from != nil {
		transport.DialContext = from.Dial
	}
	return &http.Client{Timeout: strictTimeout, Transport: transport}
}

func (s *strictClient) repeat(round func()) {
	s.group.Go(func() {
		for ; s.ctx.Err() == nil; time.Sleep(strictPause) {
			round()
		}
	})
}

func (s *strictClient) stop() {
	s.cancel()
	s.group.Wait()
}

// count runs one round of requests, and notes how it went.
func (s *strictClient) count(way string, round func() error) {
	began := time.Now()
	err := round()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if err != nil {
		s.failures = append(s.failures, fmt.Sprintf("%s, after %.1f s, through %s: %v",
			began.Format("15:04:05.000"), time.Since(began).Seconds(), way, err))
		return
	}
	s.rounds[way]++
	s.slowest = max(s.slowest, time.Since(began))
}

func (s *strictClient) writeAndRead(client *http.Client, server string) error {
	var created object
	if err := call(client, server+configMaps, `{"metadata":{"generateName":"strict-"}}`, &created); err != nil {
		return fmt.Errorf("write: %w", err)
	}
	s.mutex.Lock()
	s.acknowledged = append(s.acknowledged, created.Metadata.Name)
	s.mutex.Unlock()
	return call(client, server+configMaps+"/"+created.Metadata.Name, "", new(object))
}

// nodesInService returns the nodes to ask from: those that are Ready and not cordoned.
func (s *strictClient) nodesInService() (machines, error) {
	var list corev1.NodeList
	err := call(s.fresh(nil), vipURL+"/api/v1/nodes", "", &list)
	s.mutex.Lock()
	defer s.mutex.Unlock()
	nodes := machines{}
	isReady := func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	}
	for _, node := range list.Items {
		if s.from[node.Name] != nil && !node.Spec.Unschedulable && slices.ContainsFunc(node.Status.Conditions, isReady) {
			nodes[node.Name] = s.from[node.Name]
		}
	}
	return nodes, err
}

// fromEachNode returns a round that asks from the next node. A node that has entered service counts from its first
// success, because kube-proxy may start after the node is Ready.
func (s *strictClient) fromEachNode(way string, ask func(*http.Client) error) func() {
	turn, counts := 0, map[string]bool{}
	return func() {
		var nodes machines
		s.count(byNewConnection, func() (err error) {
			nodes, err = s.nodesInService()
			return err
		})
		maps.DeleteFunc(counts, func(name string, _ bool) bool { return nodes[name] == nil })
		if len(nodes) == 0 {
			return
		}
		turn++
		name := slices.Sorted(maps.Keys(nodes))[turn%len(nodes)]
		client := s.fresh(nodes[name])
		if !counts[name] {
			client.Timeout = 2 * time.Second
			counts[name] = ask(client) == nil
			return
		}
		s.count(way, func() error {
			if err := ask(client); err != nil {
				return fmt.Errorf("from %s: %w", name, err)
			}
			return nil
		})
	}
}

// strictWorkload is a web server that can be drained without a failed request. CoreDNS's image is on every node.
const strictWorkload = `image=$(kubectl get deployment coredns --namespace=kube-system --output=jsonpath='{..image}')
kubectl apply --filename=- <<END
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: strict}, data: {Corefile: ".:5353 {\n health :8080\n}\n"}}
---
{apiVersion: v1, kind: Service, metadata: {name: strict},
  spec: {clusterIP: 10.96.0.80, selector: {app: strict}, ports: [{port: 80, targetPort: 8080}]}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: strict},
  spec: {minAvailable: 1, selector: {matchLabels: {app: strict}}}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: strict}, spec: {replicas: 2, selector: {matchLabels: {app: strict}},
  template: {metadata: {labels: {app: strict}}, spec: {volumes: [{name: config, configMap: {name: strict}}],
    containers: [{name: a, image: "$image", args: [-conf, /config/Corefile], volumeMounts: [{name: config, mountPath: /config}],
      readinessProbe: {httpGet: {path: /health, port: 8080}, periodSeconds: 1, timeoutSeconds: 10},
      lifecycle: {preStop: {sleep: {seconds: 5}}}}]}}}}
END
kubectl rollout status deployment/strict --timeout=1m`

// addWorkload starts two replicas with a disruption budget, and asks their Service too from now on.
func (s *strictClient) addWorkload() {
	s.cluster.t.Helper()
	s.cluster.nodes["m1"].Await(strictWorkload)
	s.repeat(s.fromEachNode(byWorkload, func(client *http.Client) error {
		response, err := client.Get(workloadURL)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return errors.New(response.Status)
		}
		return nil
	}))
	s.awaitRounds(byWorkload)
}

// awaitRounds waits until each way has worked again, in a round that began after the call.
func (s *strictClient) awaitRounds(ways ...string) {
	s.cluster.t.Helper()
	s.mutex.Lock()
	before := maps.Clone(s.rounds)
	s.mutex.Unlock()
	for _, way := range ways {
		lab.Await(s.cluster.t, "a request through "+way, func() error {
			s.mutex.Lock()
			defer s.mutex.Unlock()
			if s.rounds[way] < before[way]+2 {
				return fmt.Errorf("the last failures are %q", s.failures[max(0, len(s.failures)-5):])
			}
			return nil
		})
	}
}

// check fails the test for the requests that have failed since the last check, and goes on asking.
func (s *strictClient) check(during string) {
	s.cluster.t.Helper()
	s.mutex.Lock()
	ways := slices.Collect(maps.Keys(s.rounds))
	s.mutex.Unlock()
	s.awaitRounds(ways...)
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.reportFailures(during)
	s.cluster.t.Logf("after %s: the good rounds are %v, and the slowest took %.1f s", during, s.rounds, s.slowest.Seconds())
	s.slowest = 0
}

func (s *strictClient) reportFailures(during string) {
	s.cluster.t.Helper()
	report := s.cluster.t.Errorf
	if len(s.failures) <= mostUnavoidable && len(lists.Filter(s.failures, unavoidable.MatchString)) == len(s.failures) {
		report = s.cluster.t.Logf
	}
	if len(s.failures) > 0 {
		report("during %s, %d requests failed:\n%s", during, len(s.failures), strings.Join(s.failures, "\n"))
	}
	s.failures = nil
}

// verify ends the asking. It fails the test for any failed request, and any acknowledged write that is lost.
func (s *strictClient) verify() {
	s.cluster.t.Helper()
	s.check("the test")
	s.stop()
	s.reportFailures("the last rounds")
	var list struct{ Items []object }
	must(s.cluster.t, call(s.fresh(nil), vipURL+configMaps, "", &list))
	stored := map[string]bool{}
	for _, item := range list.Items {
		stored[item.Metadata.Name] = true
	}
	lost := slices.DeleteFunc(slices.Clone(s.acknowledged), func(name string) bool { return stored[name] })
	if len(lost) > 0 {
		s.cluster.t.Errorf("the acknowledged writes %q are lost", lost)
	}
}
