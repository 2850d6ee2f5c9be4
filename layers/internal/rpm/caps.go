package rpm

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// capabilities are in the order of their numbers in Linux.
var capabilities = strings.Fields(`chown dac_override dac_read_search fowner fsetid kill setgid setuid setpcap
	linux_immutable net_bind_service net_broadcast net_admin net_raw ipc_lock ipc_owner sys_module sys_rawio
	sys_chroot sys_ptrace sys_pacct sys_admin sys_boot sys_nice sys_resource sys_time sys_tty_config mknod lease
	audit_write audit_control setfcap mac_override mac_admin syslog wake_alarm block_suspend audit_read perfmon
	bpf checkpoint_restore`)

// EncodeCaps turns text such as "cap_net_raw=ep", as cap_from_text(3) describes
// it, into the value of the attribute security.capability.
func EncodeCaps(text string) ([]byte, error) {
	sets := map[rune]uint64{'e': 0, 'i': 0, 'p': 0}
	for _, clause := range strings.Fields(text) {
		if err := applyCapClause(sets, clause); err != nil {
			return nil, fmt.Errorf("in the file capabilities %q, %w", text, err)
		}
	}
	const revision2, effective = 0x02000000, 1
	magic := uint32(revision2)
	if sets['e'] != 0 {
		if (sets['p']|sets['i'])&^sets['e'] != 0 {
			return nil, fmt.Errorf("of the file capabilities %q, all or none must be effective", text)
		}
		magic |= effective
	}
	return binary.Append(nil, binary.LittleEndian,
		[]uint32{magic, uint32(sets['p']), uint32(sets['i']), uint32(sets['p'] >> 32), uint32(sets['i'] >> 32)})
}

func applyCapClause(sets map[rune]uint64, clause string) error {
	i := strings.IndexAny(clause, "=+-")
	if i < 0 {
		return fmt.Errorf("%q has none of = + -", clause)
	}
	mask, err := capMask(clause[:i])
	if err != nil {
		return err
	}
	raise := true
	for _, c := range clause[i:] {
		switch _, isSet := sets[c]; {
		case c == '=':
			raise = true
			for set := range sets {
				sets[set] &^= mask
			}
		case c == '+' || c == '-':
			raise = c == '+'
		case !isSet:
			return fmt.Errorf("%q is none of e, i and p", c)
		case raise:
			sets[c] |= mask
		default:
			sets[c] &^= mask
		}
	}
	return nil
}

func capMask(names string) (mask uint64, err error) {
	names = strings.ToLower(names)
	if names == "" || names == "all" {
		return 1<<len(capabilities) - 1, nil
	}
	for name := range strings.SplitSeq(names, ",") {
		if n := slices.Index(capabilities, strings.TrimPrefix(name, "cap_")); n >= 0 {
			mask |= 1 << n
		} else if n, err := strconv.ParseUint(name, 10, 6); err == nil {
			mask |= 1 << n
		} else {
			return 0, fmt.Errorf("%q is unknown", name)
		}
	}
	return mask, nil
}
