version: 1
downloads:
  - {url: "https://example.com/tool", sha256: 67948dd9afd6afe5043b0029d5aa7cf0f8b2824baf16f4f097d40d830edb686d, path: /usr/bin/tool, mode: "0755"}
