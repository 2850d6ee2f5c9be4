package nodetest

import "github.com/imgforge/imgforge/render/check"

// AllRules are the rules of the released program.
var AllRules = check.Rules

// Tests must pass in any year, and the Kubernetes that they can run is past its end of life. So they run without the rule that
// warns of that.
func init() { check.Rules = check.UndatedRules }
