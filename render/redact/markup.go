package redact

import (
	"regexp"
	"strings"
)

var (
	// element matches an XML element that holds only text. Its groups are the name, the attributes and the text.
	element        = regexp.MustCompile(`<([A-Za-z_][\w:.-]*)(\s[^<>]*)?>((?:<!\[CDATA\[(?s:.*?)\]\]>|[^<])*)</`)
	labelAttribute = regexp.MustCompile(`\b(?:name|key|id)\s*=\s*["']([^"']*)`)
)

// hideInMarkup hides the text of an element that is called secret by its own name, as in
// <password>, by an attribute, as in <entry name="password">, or by a <name> or <key> before it.
func (r Redactor) hideInMarkup(text string) string {
	if !strings.Contains(text, "</") {
		return text
	}
	var out strings.Builder
	end, labelled := 0, false
	for _, at := range element.FindAllStringSubmatchIndex(text, -1) {
		name, value := text[at[2]:at[3]], strings.TrimSpace(text[at[6]:at[7]])
		name = name[strings.LastIndex(name, ":")+1:] // without a namespace
		attribute := labelAttribute.FindStringSubmatch(text[at[3]:at[6]])
		isSecret := labelled || isSecretName(name) || attribute != nil && isSecretName(attribute[1])
		labelled = (name == "name" || name == "key" || strings.HasSuffix(name, "-name")) && isSecretName(value)
		if isSecret && !labelled && !harmlessValue.MatchString(value) {
			out.WriteString(text[end:at[6]] + r.hide(value))
			end = at[7]
		}
	}
	return out.String() + text[end:]
}
