package boottest

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/imgforge/imgforge/internal/bash"
)

// container names one as the kubelet does in /var/log/pods.
type container struct{ name, pod, namespace, uid string }

var backOffLine = regexp.MustCompile(`back-off (\w+) restarting failed container=([-\w]+) pod=([-.\w]+)_([-\w]+)\(([-\w]+)\)`)

// The kubelet restarts a container at once after its first exit, and backs off
// for longer after each further one. A starved control plane exits once or
// twice as it starts, so only the fourth exit proves a loop.
const provingBackOffs = 3

// hopeless matches last words that no restart will change.
var hopeless = regexp.MustCompile(
	`(?i)no such file or directory|unknown (shorthand )?flag|flag provided but not defined|invalid argument "|exec format error|` +
		`does not contain any valid|failed to find any PEM|private key does not match`)

// backOff follows the containers that the cluster itself needs. An addon's may well need the internet.
func (w *watcher) backOff(e entry) inquiry {
	for _, match := range backOffLine.FindAllStringSubmatch(string(e.Message), -1) {
		delay, c := match[1], container{match[2], match[3], match[4], match[5]}
		if c.namespace != "kube-system" && c.namespace != "kube-flannel" || slices.Contains(w.backOffs[c], delay) {
			continue
		}
		if w.backOffs == nil {
			w.backOffs = map[container][]string{}
		}
		if w.quorumAwaited() {
			w.backOffs[c] = nil // what came before does not count
		}
		w.backOffs[c] = append(w.backOffs[c], delay)
		proven := len(w.backOffs[c]) >= provingBackOffs
		return func(ctx context.Context) *Failure { return w.inspect(ctx, c, proven, e) }
	}
	return nil
}

// A static pod's UID is a hash, where the API's have dashes.
func (c container) static() bool { return !strings.Contains(c.uid, "-") }

// criPrefix is the time, the stream and the tag before each line of a container's log.
var criPrefix = regexp.MustCompile(`(?m)^\S+ std(out|err) [FP] `)

func (w *watcher) inspect(ctx context.Context, c container, proven bool, evidence entry) *Failure {
	dir := "/var/log/pods/" + c.namespace + "_" + c.pod + "_" + c.uid + "/" + c.name
	log, err := w.run(ctx, "cd "+bash.AlwaysQuote(dir)+` && tail -n 20 "$(ls -v -- *.log | tail -n 1)"`)
	lines := lastLines(criPrefix.ReplaceAllString(log, ""))
	if err != nil || len(lines) == 0 { // it never got to run
		lines = append(w.lines(3, func(e entry) bool {
			return e.isError() && e != evidence && strings.Contains(string(e.Message), c.pod)
		}), evidence.String())
	}
	lastWords := lines[len(lines)-1]
	if !proven && !(err == nil && c.static() && hopeless.MatchString(lastWords)) {
		return nil
	}
	check := checkPod
	if c.static() {
		check = checkAPI
	}
	return failure(check, CauseCrashLoop, lines,
		"the container %s of the pod %s/%s keeps exiting: %s", c.name, c.namespace, c.pod, lastWords)
}
