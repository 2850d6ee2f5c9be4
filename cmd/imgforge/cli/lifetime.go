package cli

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

// lifetime is a flag for a length of time that may be in days.
type lifetime time.Duration

const lifetimeDay = 24 * time.Hour

func (l *lifetime) Set(text string) error {
	d, err := time.ParseDuration(text)
	if count, inDays := strings.CutSuffix(text, "d"); inDays {
		var days uint64
		days, err = strconv.ParseUint(count, 10, 16)
		d = time.Duration(days) * lifetimeDay
	}
	if err != nil || d < 0 {
		return errors.New("write days, hours or minutes, such as 30d, 8h or 15m")
	}
	*l = lifetime(d)
	return nil
}

func (l *lifetime) String() string {
	switch d := time.Duration(*l); {
	case d == 0:
		return "0"
	case d%lifetimeDay == 0:
		return strconv.Itoa(int(d/lifetimeDay)) + "d"
	case d%time.Hour == 0:
		return strconv.Itoa(int(d/time.Hour)) + "h"
	default:
		return d.String()
	}
}

func (*lifetime) Type() string { return "time" }
