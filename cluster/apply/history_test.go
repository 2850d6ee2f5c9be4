package apply

import (
	"strings"
	"testing"

	"github.com/imgforge/imgforge/cluster"
)

// siteNode is a node with one file, which checkouts change.
type siteNode struct{ observed }

// apply returns why the checkout is older than the node, or else changes the file.
func (n *siteNode) apply(t *testing.T, from Checkout, text string) string {
	t.Helper()
	p := new(Client).newPlan(&cluster.Target{Name: "w1", Wanted: stateOf(file("/etc/site", text))}, n.observed)
	if why := p.whyOlder(from); why != "" {
		return why
	}
	next, err := p.nextHistory(from)
	if err != nil {
		t.Fatal(err)
	}
	n.observed = having(file("/etc/site", text))
	if n.history, err = parseHistory(having(file(historyPath, next)).files[historyPath]); err != nil {
		t.Fatal(err)
	}
	return ""
}

func TestWithoutGitOnlyTheSameFolderTakesAChangeBack(t *testing.T) {
	n := &siteNode{having(file("/etc/site", "first"))}
	here, there := Checkout{Folder: "here"}, Checkout{Folder: "there"}
	for i, step := range []struct {
		from       Checkout
		text, want string
	}{
		{here, "second", ""},
		{there, "first", "it would put /etc/site back"},
		{there, "second", ""},
		{there, "third", ""},
		{here, "second", "it would put /etc/site back"},
		{there, "second", ""},
	} {
		if why := n.apply(t, step.from, step.text); !strings.HasPrefix(why, step.want) || (why == "") != (step.want == "") {
			t.Errorf("step %d: %q, want %q", i+1, why, step.want)
		}
	}
}

func TestWhatANodeHasAlreadyIsNotTakenBack(t *testing.T) {
	n := &siteNode{having(file("/etc/site", "first"))}
	n.apply(t, Checkout{Folder: "here"}, "second")
	n.apply(t, Checkout{Folder: "here"}, "first")
	n.recorded = nil
	if why := n.apply(t, Checkout{Folder: "there"}, "first"); why != "" {
		t.Error(why)
	}
}

func TestANodeWithoutARecordHasNoFormerState(t *testing.T) {
	next, err := new(Client).newPlan(&cluster.Target{Name: "w1", Wanted: stateOf(file("/etc/site", "first"))}, observed{}).
		nextHistory(Checkout{})
	if err != nil || strings.Contains(next, "/etc/site") {
		t.Errorf("the history is %s: %v", next, err)
	}
}

func TestHistoryOfALaterVersionIsRefused(t *testing.T) {
	if _, err := parseHistory(having(file(historyPath, `{"version":2}`)).files[historyPath]); err == nil {
		t.Error("it was read")
	}
}
