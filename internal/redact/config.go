package redact

import (
	"slices"
	"strings"

	"github.com/coreos/ignition/v2/config/v3_5/types"

	"github.com/imgforge/imgforge/internal/butane"
	"github.com/imgforge/imgforge/internal/kube"
	"github.com/imgforge/imgforge/internal/nodestate"
)

// Mark is in every config that was rendered without secrets. It is the source of
// a config to merge that is none, so Ignition stops before it touches a disk.
const Mark = "data:,imgforge-rendered-this-with-no-secrets-for-review-only"

// Reviewer makes configs that are only for reading, doing once what nodes share. The zero value is ready.
type Reviewer struct {
	entries map[*butane.Entry]*butane.Entry
}

// Config returns c with the Mark, without secrets, and the same whichever store it was made from.
func (r *Reviewer) Config(c *butane.Config) *butane.Config {
	if r.entries == nil {
		r.entries = map[*butane.Entry]*butane.Entry{}
	}
	var head types.Config
	var rest []*butane.Entry
	for _, e := range c.Entries {
		if r.entries[e] == nil {
			r.entries[e] = Entry(e)
		}
		switch {
		case e.Kind() == butane.KindIgnition:
			head = r.entries[e].AsIgnition()
		case e.Name != nodestate.RecordPath && e.Name != kube.ObjectIndex: // which hold digests of secrets
			rest = append(rest, r.entries[e])
		}
	}
	head.Ignition.Config.Merge = append([]types.Resource{{Source: new(Mark)}}, head.Ignition.Config.Merge...)
	return &butane.Config{Entries: append(butane.Rebuilt(head).Entries, rest...)}
}

// Unmarked returns c without the Mark, and whether it had one.
func Unmarked(c *butane.Config) (*butane.Config, bool) {
	if len(c.Entries) == 0 {
		return c, false
	}
	head := c.Entries[0].AsIgnition()
	merge := head.Ignition.Config.Merge
	if len(merge) == 0 || merge[0].Source == nil || *merge[0].Source != Mark {
		return c, false
	}
	head.Ignition.Config.Merge = merge[1:]
	return &butane.Config{Entries: append(butane.Rebuilt(head).Entries, c.Entries[1:]...)}, true
}

// Entry returns e without its secrets.
func Entry(e *butane.Entry) *butane.Entry {
	c := e.AsIgnition()
	i := &c.Ignition
	i.Proxy.HTTPProxy, i.Proxy.HTTPSProxy = masked(i.Proxy.HTTPProxy), masked(i.Proxy.HTTPSProxy)
	i.Config.Merge = each(i.Config.Merge, func(r *types.Resource) { resource(r, "", 0) })
	i.Security.TLS.CertificateAuthorities = each(i.Security.TLS.CertificateAuthorities, func(r *types.Resource) { resource(r, "", 0o644) })
	for _, list := range []*[]types.KernelArgument{&c.KernelArguments.ShouldExist, &c.KernelArguments.ShouldNotExist} {
		*list = each(*list, func(a *types.KernelArgument) { *a = types.KernelArgument(Text(string(*a))) })
	}
	c.Passwd.Users = each(c.Passwd.Users, func(u *types.PasswdUser) { u.PasswordHash = hidden(u.PasswordHash) })
	c.Passwd.Groups = each(c.Passwd.Groups, func(g *types.PasswdGroup) { g.PasswordHash = hidden(g.PasswordHash) })
	c.Storage.Luks = each(c.Storage.Luks, func(l *types.Luks) { resource(&l.KeyFile, "", 0) })
	c.Storage.Files = each(c.Storage.Files, func(f *types.File) {
		mode, set := e.Mode()
		if !set {
			mode = 0o644
		}
		resource(&f.Contents, f.Path, mode)
		f.Append = each(f.Append, func(r *types.Resource) { resource(r, f.Path, mode) })
	})
	c.Systemd.Units = each(c.Systemd.Units, func(u *types.Unit) {
		u.Contents = masked(u.Contents)
		u.Dropins = each(u.Dropins, func(d *types.Dropin) { d.Contents = masked(d.Contents) })
	})
	return butane.Rebuilt(c, e.Origins...).Entries[0]
}

// each changes a copy of a list.
func each[T any](list []T, change func(*T)) []T {
	list = slices.Clone(list)
	for i := range list {
		change(&list[i])
	}
	return list
}

func resource(r *types.Resource, path string, mode int) {
	r.HTTPHeaders = each(r.HTTPHeaders, func(h *types.HTTPHeader) { h.Value = hidden(h.Value) })
	if text, ok := butane.Data(*r); ok {
		*r = types.Resource{Source: butane.DataURL(Stable(path, mode, string(text))), Compression: new("")}
	} else if r.Source != nil && strings.HasPrefix(*r.Source, "data:") { // damaged, or too large
		*r = types.Resource{Source: butane.DataURL(Hidden)}
	} else {
		r.Source = masked(r.Source)
	}
}

func hidden(secret *string) *string { return unless(secret, func(string) string { return Hidden }) }
func masked(text *string) *string   { return unless(text, Text) }

// unless leaves what is not set as it is.
func unless(s *string, hide func(string) string) *string {
	if s == nil || *s == "" {
		return s
	}
	return new(hide(*s))
}

// Item returns the text of an item, without its secrets.
func Item(i nodestate.Item) string {
	switch {
	case i.Entry != nil:
		return Entry(i.Entry).AsButane()
	case i.Kind == nodestate.File:
		return File(i.Name, i.Mode, i.Text)
	case i.Text == "":
		return ""
	}
	return i.Text + "\n"
}
