// Package quickjson writes the same bytes as encoding/json does with HTML escaping off, several times as fast.
//
// It keeps nothing but a plan for each type. It knows only what API resources are mostly made of: structs with
// plain tags, pointers, slices, labels, integers, booleans, times and ASCII text. Every other type or value goes to
// encoding/json, so a field of a new sort is slower but never wrong.
//
// A plan reads fields at their offsets, because package reflect would take as long as all the rest. It
// never writes to a value, and reads each one as the type that reflect gave when the plan was made.
package quickjson
