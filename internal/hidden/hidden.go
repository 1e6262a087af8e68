// Package hidden lets a public type carry a value that Leveret's other
// packages can reach and its users cannot.
package hidden

// Value is embedded in the public type, under an unexported alias.
type Value[T any] struct{ v T }

// New wraps v.
func New[T any](v T) Value[T] { return Value[T]{v} }

// Get returns the value that holder embeds.
func Get[T any](holder interface{ get() T }) T { return holder.get() }

func (v Value[T]) get() T { return v.v }
