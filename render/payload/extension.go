package payload

import (
	"cmp"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/coreos/ignition/v2/butane/config/fcos/v1_7"

	"github.com/imgforge/imgforge/internal/diag"
	"github.com/imgforge/imgforge/layers"
	"github.com/imgforge/imgforge/layers/imagerecord"
)

const localScheme = "file://"

func extensionFragment(spec layers.Spec, role layers.Role, in Inputs) (*v1_7.Config, error) {
	artifact, err := imagerecord.Current(in.OutDir, imagerecord.Extension, spec, role)
	if err != nil {
		return nil, err
	}
	source, err := extensionSource(spec, role, in)
	if err != nil {
		return nil, err
	}
	var c config
	onNode := "/var/lib/extensions/" + layers.ExtensionName + ".raw"
	if target, onMedium := strings.CutPrefix(source, localScheme); onMedium {
		c.add(imagerecord.EtcEntry{Path: onNode, Type: imagerecord.TypeLink, Target: target})
	} else {
		c.addRemote(onNode, 0o644, source, strings.Replace(artifact.Digest, ":", "-", 1))
	}
	c.unit("systemd-sysext.service").Enabled = new(true)
	for _, e := range artifact.Etc {
		c.add(e)
	}
	return &c.Config, nil
}

func extensionSource(spec layers.Spec, role layers.Role, in Inputs) (string, error) {
	file, at := imagerecord.Extension.Name(role.Name), spec.OS.ExtensionURL.Pos
	folder := cmp.Or(in.ExtensionURL, spec.OS.ExtensionURL.Value)
	if folder == "" {
		return "", diag.Errorf(diag.Pos{File: "cluster.yaml"}, "no-extension-url",
			"role %s has `payload: extension`, and its nodes need a URL to fetch it from", role.Name).
			WithHint("put images/%s from the output folder on a web server, and set os.extensionURL to the URL of its folder",
				file).Err()
	}
	if strings.HasPrefix(in.ExtensionURL, localScheme) {
		return folder + "/" + file, nil
	}
	u, err := url.Parse(folder)
	if err != nil || u.Host == "" || !slices.Contains([]string{"http", "https", "tftp", "s3", "gs"}, u.Scheme) {
		return "", diag.Errorf(at, "bad-value", "os.extensionURL is not a URL that Ignition can fetch").
			WithHint("give the http, https, tftp, s3 or gs URL of the folder that holds %s", file).Err()
	}
	if path.Base(u.Path) == file { // the file's own URL is as clear
		return u.String(), nil
	}
	return u.JoinPath(file).String(), nil
}
