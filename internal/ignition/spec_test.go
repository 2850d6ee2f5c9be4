package ignition_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	stock "github.com/coreos/ignition/v2/butane/config"
	"github.com/coreos/ignition/v2/butane/config/common"

	"github.com/imgforge/imgforge/internal/ignition"
	"github.com/imgforge/imgforge/render/nodetest"
)

const header17 = "variant: fcos\nversion: 1.7.0\n"

func TestSpecIsRaisedOnlyWhenNeeded(t *testing.T) {
	luks := func(field string) string { return "luks: [{name: data, device: /dev/vdb, " + field + "}]" }
	for storage, want := range map[string]string{
		luks("discard: true"):                              "3.4.0",
		luks("clevis: {custom: {pin: tang, config: x}}"):   "3.4.0",
		"files: [{path: /etc/a, mode: 0755}]":              "3.4.0",
		luks("cex: {enabled: true}"):                       "3.5.0",
		luks("clevis: {custom: {pin: pkcs11, config: x}}"): "3.6.0",
		"files: [{path: /etc/a, mode: 04755}]":             "3.6.0",
		"directories: [{path: /var/a, mode: 01777}]":       "3.6.0",
	} {
		config := mergeLiterals(t,
			header17+"kernel_arguments: {should_exist: [rd.luks.key=/etc/luks/cex.key]}\nstorage: {"+storage+"}")
		rendered := config.AppendIgnition(nil)
		for _, ign := range [][]byte{rendered, translate(t, string(config.AppendButane(nil)), true)} {
			same := canonical(t, nodetest.Parse(t, ign).Config) == canonical(t, nodetest.Parse(t, rendered).Config)
			if !same || !strings.Contains(string(ign), `"version":"`+want+`"`) {
				t.Errorf("%s: want the same config in spec %s, got %s", storage, want, ign)
			}
		}
		again, err := new(ignition.Rereader).Reread(rendered, &ignition.Config{})
		if err != nil || !bytes.Equal(again.AppendIgnition(nil), rendered) {
			t.Errorf("%s does not read back as it was written: %v", storage, err)
		}
	}
}

func TestOnlyTheNewestSpecSetsSpecialBits(t *testing.T) {
	const storage = "storage: {files: [{path: /etc/old, mode: 04755}]}"
	config, problems := load(t, nodetest.Project(t, map[string]string{
		"old.bu":   header + storage,
		"new.bu":   header17 + strings.Replace(storage, "old", "new", 1),
		"later.bu": header + "storage: {files: [{path: /etc/new, contents: {inline: x}}]}",
	}), nil, "old.bu", "new.bu", "later.bu")
	if len(problems) != 1 || problems.HasErrors() || problems[0].File != "old.bu" {
		t.Errorf("want one warning about old.bu, got %v", problems)
	}
	if files := nodetest.Parse(t, config.AppendIgnition(nil)).Files; files["/etc/old"].Mode != 0o755 ||
		files["/etc/new"].Mode != 0o4755 {
		t.Errorf("got %+v", files)
	}
}

func TestTreeModesAndOwnersAreButanes(t *testing.T) {
	for _, storage := range []string{
		"trees: [{local: tree, path: /var/a, file_mode: 0640}]",
		"trees: [{local: tree, path: /var/a/, dir_mode: 02750}]",
		"trees: [{local: tree, path: /var/a, user: {name: core}}]",
		"trees: [{local: tree, path: /var/a, user: {}, group: {id: 0}, file_mode: 04750}, {local: tree, path: /var/b}]",
		"trees: [{local: tree, path: /var/a, user: {id: 7}, file_mode: 0640}], " +
			"files: [{path: /var/a/one, mode: 0600}, {path: /var/a/sub/two}]",
		"trees: [{local: tree, path: /var/a, dir_mode: 0700}], directories: [{path: /var/a/sub}]",
	} {
		source := header17 + "storage: {" + storage + "}"
		dir := nodetest.Project(t, map[string]string{"a.bu": source, "tree/one": "1", "tree/sub/two": "2"})
		for _, err := range []error{
			os.Symlink("one", filepath.Join(dir, "tree/link")),
			os.Chmod(filepath.Join(dir, "tree/one"), 0o644),
			os.Chmod(filepath.Join(dir, "tree/sub/two"), 0o755),
		} {
			if err != nil {
				t.Fatal(err)
			}
		}
		options := common.TranslateOptions{FilesDir: dir, NoResourceAutoCompression: true}
		want, _, refusal := stock.TranslateBytes([]byte(source), common.TranslateBytesOptions{TranslateOptions: options})
		config, problems := load(t, dir, nil, "a.bu")
		if problems.HasErrors() != (refusal != nil) {
			t.Fatalf("%s: got %v, and from Butane %v", storage, problems, refusal)
		}
		if refusal != nil {
			continue
		}
		if got, want := canonical(t, nodetest.Parse(t, config.AppendIgnition(nil)).Config),
			canonical(t, nodetest.Parse(t, want).Config); got != want {
			t.Errorf("%s:\ngot  %s\nwant %s", storage, got, want)
		}
	}
}
