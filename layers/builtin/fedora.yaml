# Fedora's repositories. No role lists this layer: every layer that has packages
# can use them. Replace this layer if your base image is made of another distribution's packages.
version: 1

repositories:
  # Until its release, a Fedora is under development/ in place of releases/. imgforge tries both.
  - name: fedora
    metalink: https://mirrors.fedoraproject.org/metalink?repo=fedora-$releasever&arch=$basearch
    baseurl: https://dl.fedoraproject.org/pub/fedora/linux/releases/$releasever/Everything/$basearch/os/
    osKey: true
  - name: updates
    metalink: https://mirrors.fedoraproject.org/metalink?repo=updates-released-f$releasever&arch=$basearch
    baseurl: https://dl.fedoraproject.org/pub/fedora/linux/updates/$releasever/Everything/$basearch/
    osKey: true
  # Every update ever released, for a base that is older than the newest builds.
  - name: updates-archive
    baseurl: https://fedoraproject-updates-archive.fedoraproject.org/fedora/$releasever/$basearch/
    osKey: true
    archive: true
