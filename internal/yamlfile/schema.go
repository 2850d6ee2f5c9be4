package yamlfile

import (
	"reflect"
	"strings"

	"go.yaml.in/yaml/v4"
)

// Schema is a JSON Schema. It is derived here, not by a general library, because
// it must follow Decode: any scalar is text, and a lone one is a list.
type Schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	Items       *Schema            `json:"items,omitempty"`
	Properties  map[string]*Schema `json:"properties,omitempty"`
	Required    []string           `json:"required,omitempty"`
	// Additional is false, or the *Schema of a map's values.
	Additional any `json:"additionalProperties,omitempty"`
}

// SchemaOf describes the files that Decode reads into a T, from the `doc`,
// `enum` and `required` tags of its fields.
func SchemaOf[T any](title string) *Schema {
	s := schemaOf(reflect.TypeFor[T]())
	s.Dialect, s.Title, s.Type = "http://json-schema.org/draft-07/schema#", title, []string{"object"}
	return s
}

func schemaOf(t reflect.Type) *Schema {
	if t == reflect.TypeFor[*yaml.Node]() {
		return &Schema{Type: []string{"object", "null"}}
	}
	if at, ok := reflect.New(t).Interface().(positioned); ok {
		inner, _ := at.target()
		return schemaOf(inner.Type())
	}
	switch t.Kind() {
	case reflect.Slice:
		s := &Schema{Type: []string{"array", "null"}, Items: schemaOf(t.Elem())}
		if s.Items.Type[0] == "string" {
			s.Type = append(s.Type, "string")
		}
		return s
	case reflect.Map:
		return &Schema{Type: []string{"object", "null"}, Additional: schemaOf(t.Elem())}
	case reflect.Struct:
		return structSchema(t)
	case reflect.String:
		return &Schema{Type: []string{"string", "number", "boolean", "null"}}
	case reflect.Bool:
		return &Schema{Type: []string{"boolean"}}
	default:
		return &Schema{Type: []string{"integer"}}
	}
}

func structSchema(t reflect.Type) *Schema {
	s := &Schema{Type: []string{"object", "null"}, Properties: map[string]*Schema{}, Additional: false}
	for _, key := range sortedKeys(fieldsOf(t)) {
		field := t.FieldByIndex(fieldsOf(t)[key])
		property := schemaOf(field.Type)
		property.Description = field.Tag.Get("doc")
		if choices := field.Tag.Get("enum"); choices != "" {
			property.Enum = strings.Split(choices, ",")
		}
		if field.Tag.Get("required") == "true" {
			s.Required = append(s.Required, key)
		}
		s.Properties[key] = property
	}
	return s
}
