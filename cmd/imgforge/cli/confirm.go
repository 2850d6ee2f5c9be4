package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
)

var errNotConfirmed = diag.Errorf(diag.Pos{}, "not-confirmed", "nothing was changed").WithHint("answer yes, or pass --yes").Err()

func (a *app) confirm(ctx context.Context, stdin io.Reader, question string) bool {
	fmt.Fprintf(a.stderr, "%s [y/N] ", question)
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(stdin).ReadString('\n') // no answer is no
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case line := <-answer:
		if _, echoed := terminalOf(stdin); !echoed {
			a.notef("")
		}
		return line == "y" || line == "yes"
	case <-ctx.Done():
		return false
	}
}
