package boottest

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/bash"
)

// container identifies a container as the kubelet does in /var/log/pods.
type container struct{ name, pod, namespace, uid string }

var backOffLine = regexp.MustCompile(`back-off (\w+) restarting failed container=([-\w]+) pod=([-.\w]+)_([-\w]+)\(([-\w]+)\)`)

// The kubelet restarts a container at once after its first exit, and backs off
// for longer after each further one. A starved control plane exits once or
// twice as it starts, so only the fourth exit proves a loop.
const crashLoopBackOffs = 3

// permanentError matches a container's last log line if it is an error that no restart will change.
var permanentError = regexp.MustCompile(
	`(?i)no such file or directory|unknown (shorthand )?flag|flag provided but not defined|invalid argument "|` +
		`exec format error|does not contain any valid|failed to find any PEM|private key does not match`)

// backOff counts the restarts of the containers that the cluster itself needs. An addon's containers are left out, as
// they may need the internet.
func (w *watcher) backOff(e entry) followUp {
	for _, match := range backOffLine.FindAllStringSubmatch(string(e.Message), -1) {
		delay, c := match[1], container{match[2], match[3], match[4], match[5]}
		if c.namespace != "kube-system" && c.namespace != "kube-flannel" || slices.Contains(w.backOffs[c], delay) {
			continue
		}
		if w.backOffs == nil {
			w.backOffs = map[container][]string{}
		}
		if w.waitingForQuorum() {
			w.backOffs[c] = nil // Exits are expected until etcd has its quorum.
		}
		w.backOffs[c] = append(w.backOffs[c], delay)
		proven := len(w.backOffs[c]) >= crashLoopBackOffs
		return func(ctx context.Context) *Failure { return w.inspect(ctx, c, proven, e) }
	}
	return nil
}

// static reports whether the container is in a static pod. Such a pod's UID is a hash, where other UIDs have dashes.
func (c container) static() bool { return !strings.Contains(c.uid, "-") }

// criPrefix is the time, the stream and the tag before each line of a container's log.
var criPrefix = regexp.MustCompile(`(?m)^\S+ std(out|err) [FP] `)

// inspect reads the log of a container that has exited. It fails the test if the crash loop is proven, or if a static
// pod logged a permanent error.
func (w *watcher) inspect(ctx context.Context, c container, proven bool, evidence entry) *Failure {
	dir := "/var/log/pods/" + c.namespace + "_" + c.pod + "_" + c.uid + "/" + c.name
	log, err := w.run(ctx, "cd "+bash.AlwaysQuote(dir)+` && tail -n 20 "$(ls -v -- *.log | tail -n 1)"`)
	lines := lastLines(criPrefix.ReplaceAllString(log, ""))
	if err != nil || len(lines) == 0 { // The container never ran, so quote the kubelet.
		lines = append(w.lines(3, func(e entry) bool {
			return e.isError() && e != evidence && strings.Contains(string(e.Message), c.pod)
		}), evidence.String())
	}
	lastMessage := lines[len(lines)-1]
	if !proven && !(err == nil && c.static() && permanentError.MatchString(lastMessage)) {
		return nil
	}
	check := checkPod
	if c.static() {
		check = checkAPI
	}
	return failure(check, CauseCrashLoop, lines,
		"the container %s of the pod %s/%s keeps exiting: %s", c.name, c.namespace, c.pod, lastMessage)
}
