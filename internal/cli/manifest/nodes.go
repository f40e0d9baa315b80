package manifest

import (
	"encoding/base64"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v4"

	"github.com/hostd-project/hostd/api"
)

// This file reads YAML by the type that is wanted, and not by what a value looks
// like, so 0123 stays a password and 1.10 a label. Its faults quote no value.

const (
	// maxSpent is about the bytes that documents may come to with their aliases written out.
	maxSpent   = 256 << 20
	nodeCost   = 32
	maxNesting = 8
)

var (
	hintsType  = reflect.TypeFor[api.DiskHints]()
	secretType = reflect.TypeFor[api.Secret]()
	textMap    = reflect.TypeFor[map[string]string]()
)

// follow returns what an alias stands for, and nothing once a limit is passed.
func (r *Reader) follow(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if r.spent += nodeCost + len(n.Value); r.spent > maxSpent {
		r.giveUp(n.Line, "with their aliases written out, the documents are over the limit of %d MiB", maxSpent>>20)
	}
	if r.full {
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// isOmitted is a key with nothing after it. Only a null that is spelled out removes a setting.
func isOmitted(n *yaml.Node) bool { return isNull(n) && n.Value == "" }

type entry struct {
	key   string
	line  int
	value *yaml.Node
}

// entries returns a mapping's, and then those that it merges in with <<.
func (r *Reader) entries(n *yaml.Node, path string) (all []entry) {
	lines := map[string]int{}
	var add func(n *yaml.Node, depth int)
	add = func(n *yaml.Node, depth int) {
		if n = r.follow(n); isNull(n) {
			return
		}
		if n.Kind != yaml.MappingNode || depth > maxNesting {
			r.fault(n.Line, "%s: want keys and values below it", path)
			return
		}
		var merged []*yaml.Node
		for pair := range slices.Chunk(n.Content, 2) {
			key, value := trim(r.follow(pair[0]).Value), r.follow(pair[1])
			switch first, twice := lines[key]; {
			case key == "<<" && value.Kind == yaml.SequenceNode:
				merged = append(merged, value.Content...)
			case key == "<<":
				merged = append(merged, value)
			case !twice:
				lines[key] = pair[0].Line
				all = append(all, entry{key, pair[0].Line, value})
			case depth == 0:
				r.fault(pair[0].Line, "%.60q is already on line %d; between two resources, put a line of ---", key, first)
			}
		}
		for _, m := range merged {
			add(m, depth+1)
		}
	}
	add(n, 0)
	return all
}

func (r *Reader) scalar(n *yaml.Node, path string) string {
	switch {
	case n.Kind != yaml.ScalarNode:
		r.fault(n.Line, "%s: want one value; if it begins with [ or {, put it in quotes", path)
	case n.Tag != "" && !strings.HasPrefix(n.ShortTag(), "!!"):
		r.fault(n.Line, "%s: put a value that begins with ! in quotes", path)
	case isNull(n):
	case n.Style == 0:
		return trim(n.Value)
	default:
		return n.Value
	}
	return ""
}

func (r *Reader) boolean(n *yaml.Node, path string) bool {
	on, err := parseBool(n.Value)
	if err != nil && !isNull(n) {
		r.fault(n.Line, "%s: want true or false", path)
	}
	return on
}

// convert returns n as the part of a merge patch that a t can be decoded from.
func (r *Reader) convert(n *yaml.Node, t reflect.Type, path string) any {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch kind := t.Kind(); {
	case t == secretType && isNull(n):
		r.fault(n.Line, "%s is empty; put a password such as null, or one that begins with #, & or !, in quotes", path)
		return nil
	case isNull(n) && !isOmitted(n):
		return nil
	case t == reflect.TypeFor[api.RAIDLevel]():
		return RAIDLevel(r.scalar(n, path))
	case kind == reflect.String:
		return r.scalar(n, path)
	case kind == reflect.Bool:
		return r.boolean(n, path)
	case kind == reflect.Int || kind == reflect.Int64:
		number, err := strconv.ParseInt(strings.TrimSuffix(trim(n.Value), ".0"), 10, 64)
		if err != nil {
			r.fault(n.Line, "%s: want a whole number", path)
		}
		return number
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return r.bytes(n, path)
	case kind == reflect.Slice:
		items := []*yaml.Node{n}
		if n.Kind == yaml.SequenceNode {
			items = n.Content
		}
		list := make([]any, len(items))
		for i, item := range items {
			list[i] = r.convert(r.follow(item), t.Elem(), fmt.Sprintf("%s[%d]", path, i))
		}
		return list
	case kind == reflect.Map:
		o := object{}
		for _, e := range r.entries(n, path) {
			o[e.key] = r.convert(e.value, t.Elem(), path+"."+e.key)
		}
		return o
	default:
		return r.structure(n, t, path)
	}
}

func (r *Reader) object(n *yaml.Node, t reflect.Type, path string) object {
	if o, ok := r.convert(n, t, path).(object); ok {
		return o
	}
	return object{}
}

func (r *Reader) structure(n *yaml.Node, t reflect.Type, path string) object {
	o, fields := object{}, fieldsOf(t)
	for _, e := range r.entries(n, path) {
		folded := fold(e.key)
		switch i := slices.IndexFunc(fields, func(f jsonField) bool { return f.folded == folded }); {
		case i < 0:
			names, key := []string{}, fmt.Sprintf("%.60q", e.key)
			for _, f := range fields {
				if names = append(names, f.name); f.typ == secretType && isNull(e.value) {
					key = "of this name" // it can be the part of a password after a comma
				}
			}
			r.fault(e.line, "%s has no field %s; it has: %s", path, key, strings.Join(names, ", "))
		case !isOmitted(e.value) || fields[i].typ == secretType:
			o[fields[i].name] = r.convert(e.value, fields[i].typ, path+"."+fields[i].name)
		}
	}
	if t == hintsType && !strings.HasSuffix(path, "]") {
		return wholeHints(o)
	}
	return o
}

// wholeHints removes the hints that are not given. Merged with old ones, the new would rarely match a disk.
func wholeHints(hints object) object {
	for _, f := range fieldsOf(hintsType) {
		if _, given := hints[f.name]; !given {
			hints[f.name] = nil
		}
	}
	return hints
}

// bytes reads first-boot data, which is text here and base64 in the API.
func (r *Reader) bytes(n *yaml.Node, path string) []byte {
	text := r.scalar(n, path)
	data, err := base64.StdEncoding.DecodeString(text)
	switch tagged := n.ShortTag() == "!!binary"; {
	case tagged && err != nil:
		r.fault(n.Line, "%s is not base64", path)
	case tagged:
		return data
	case err == nil && text != "":
		r.fault(n.Line, "%s looks like base64; write the text itself, or put !!binary in front", path)
	}
	return []byte(text)
}

type jsonField struct {
	name, folded string
	typ          reflect.Type
}

var knownFields sync.Map

func fieldsOf(t reflect.Type) (fields []jsonField) {
	if known, ok := knownFields.Load(t); ok {
		return known.([]jsonField)
	}
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" && name != "-" {
			fields = append(fields, jsonField{name, fold(name), f.Type})
		}
	}
	knownFields.Store(t, fields)
	return fields
}
