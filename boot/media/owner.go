package media

import (
	"github.com/imgforge/imgforge/internal/diag"
)

// CheckOwner fails if what is at path was made for another cluster than the one that would replace it.
func CheckOwner(path, oldOwner, newOwner string) error {
	if oldOwner == "" || newOwner == "" || oldOwner == newOwner {
		return nil
	}
	return diag.Errorf(diag.Pos{File: path}, "exists",
		"this holds the configs of another cluster, and may be the last copy of its keys").
		WithHint("write to another folder, or delete it if that cluster is gone").Err()
}
