# CRI-O, from the release series that matches the cluster's Kubernetes.
version: 1

repositories:
  - name: cri-o-rpms
    baseurl: https://download.opensuse.org/repositories/isv:/cri-o:/stable:/v$kubeminor/rpm/
    key: https://download.opensuse.org/repositories/isv:/cri-o:/stable:/v$kubeminor/rpm/repodata/repomd.xml.key
    priority: 10 # before Fedora, which has a package of the same name

packages:
  - cri-o

# Its scriptlet only presets crio.service, which the profile enables itself.
# The text comes from the macros of upstream's build service, and can change.
ignoreScriptlets:
  - cri-o

# With `payload: download`, upstream's static bundle. Its crun, runc and conmon are left
# out: CRI-O finds Fedora CoreOS's own on PATH, where SELinux labels them rightly.
standalone:
  - &bundle
    url: https://storage.googleapis.com/cri-o/artifacts/cri-o.$goarch.v$version.tar.gz
    sha256URL: https://storage.googleapis.com/cri-o/artifacts/cri-o.$goarch.v$version.tar.gz.sha256sum
    versionOf: cri-o
    member: cri-o/bin/crio
    path: /usr/local/bin/crio
  - <<: *bundle
    member: cri-o/bin/pinns
    path: /usr/local/bin/pinns
