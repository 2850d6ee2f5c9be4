package check

import (
	"slices"

	"github.com/imgforge/imgforge/internal/check/model"
)

// Rules are all the rules.
var Rules = slices.Concat([]model.Rule{})
