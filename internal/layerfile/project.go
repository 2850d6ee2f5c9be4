package layerfile

import (
	"os"
	"path"
	"strings"

	"github.com/imgforge/imgforge/internal/diag"
)

// ReadLocal returns a file of the project in dir.
func ReadLocal(dir, name string, at diag.Pos) ([]byte, diag.List) {
	root, err := os.OpenRoot(dir)
	if err == nil {
		defer root.Close()
		var data []byte
		if data, err = root.ReadFile(name); err == nil {
			return data, nil
		}
	}
	return nil, diag.List{diag.Errorf(at, "unreadable-file", "cannot read %s: %v", name, err)}
}

func projectLayers(dir string) (map[string]string, diag.List) {
	files := map[string]string{}
	entries, _ := os.ReadDir(path.Join(dir, folder))
	for _, e := range entries {
		if ext := path.Ext(e.Name()); ext == ".yaml" || ext == ".yml" {
			files[strings.TrimSuffix(e.Name(), ext)] = path.Join(folder, e.Name())
		}
	}
	return files, nil
}
