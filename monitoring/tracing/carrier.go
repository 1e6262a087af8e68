package tracing

import (
	"maps"
	"slices"
	"strings"
)

// carrier lets a propagator at a message's headers. Their names are in any letter
// case, as in HTTP, and some clients send the values as bytes.
type carrier map[string]any

func (c carrier) Get(key string) string {
	value, exact := c[key]
	if !exact {
		for name, other := range c {
			if strings.EqualFold(name, key) {
				value = other
			}
		}
	}
	if raw, ok := value.([]byte); ok {
		return string(raw)
	}
	s, _ := value.(string)
	return s
}

func (c carrier) Set(key, value string) { c[key] = value }

func (c carrier) Keys() []string { return slices.Collect(maps.Keys(c)) }
