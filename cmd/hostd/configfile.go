package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v4"

	"github.com/hostd-project/hostd/internal/base/spelling"
	"github.com/hostd-project/hostd/internal/base/textfile"
)

const (
	defaultConfigFile = "/etc/hostd/hostd.yaml"
	maxConfigBytes    = 1 << 20
)

// readConfig returns the sound settings of a file, and the faults of all the others.
func readConfig(path string) (map[string]setting, error) {
	root, err := readYAML(path)
	if root == nil {
		return nil, err
	}
	file := configFile{path: path, flags: new(options).flagSet(), lines: map[string]int{}}
	if root.Kind != yaml.MappingNode {
		file.fault(root, "want lines of KEY: VALUE")
		return nil, file.faults[0]
	}
	settings := map[string]setting{}
	for pair := range slices.Chunk(root.Content, 2) {
		if key := pair[0]; file.isNewKey(key) {
			if values := file.values(file.flags.Lookup(key.Value), pair[1]); len(values) > 0 {
				settings[key.Value] = setting{file.at(key), values}
			}
		}
	}
	return settings, errors.Join(file.faults...)
}

// readYAML returns nil for a file with nothing but comments.
func readYAML(path string) (*yaml.Node, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the config file: %w", err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxConfigBytes+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read the config file: %w", err)
	}
	if len(data) > maxConfigBytes {
		return nil, fmt.Errorf("%s: a config file may have at most 1 MiB", path)
	}
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var root *yaml.Node
	// Text that is pasted from a web page has non-breaking spaces.
	for decoder := yaml.NewDecoder(strings.NewReader(strings.ReplaceAll(text, "\u00a0", " "))); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch syntax, isSyntax := errors.AsType[*yaml.LoadError](err); {
		case errors.Is(err, io.EOF):
			return root, nil
		case isSyntax:
			return nil, fmt.Errorf("%s:%d: this is not YAML: %s", path, max(1, syntax.Mark.Line), syntax.Message)
		case err != nil:
			return nil, fmt.Errorf("%s: %w", path, err)
		case len(document.Content) == 0 || isNull(document.Content[0]):
		case root != nil:
			return nil, fmt.Errorf("%s:%d: a second document begins here; remove the ---", path, document.Line)
		default:
			root = document.Content[0]
		}
	}
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// configFile is a file while it is being read.
type configFile struct {
	path  string
	flags *pflag.FlagSet
	// lines has where each key was first seen.
	lines  map[string]int
	faults []error
}

func (c *configFile) at(n *yaml.Node) string { return fmt.Sprintf("%s:%d", c.path, n.Line) }

func (c *configFile) fault(n *yaml.Node, format string, args ...any) {
	c.faults = append(c.faults, fmt.Errorf("%s: %s", c.at(n), fmt.Sprintf(format, args...)))
}

func (c *configFile) isNewKey(key *yaml.Node) bool {
	switch near := spelling.Nearest(key.Value, keys(c.flags)); {
	case near == "":
		c.fault(key, "%.80q is not a key; the keys are the flags in 'hostd --help'", key.Value)
	case near != key.Value:
		c.fault(key, "%.80q is not a key; did you mean %s?", key.Value, near)
	case c.lines[near] != 0:
		c.fault(key, "%s is already set on line %d", near, c.lines[near])
	default:
		c.lines[near] = key.Line
		return true
	}
	return false
}

// values returns the text of the values that the flag accepts, so 0123 stays 0123.
func (c *configFile) values(f *pflag.Flag, n *yaml.Node) (values []string) {
	items := []*yaml.Node{n}
	if n.Kind == yaml.SequenceNode && repeatable(f) {
		items = n.Content
	}
	for _, item := range items {
		if item.Kind == yaml.AliasNode {
			item = item.Alias
		}
		switch {
		case isNull(item):
		case item.Kind == yaml.SequenceNode:
			c.fault(item, "%s takes no list here; put a value that starts with [ in quotes", f.Name)
		case item.Kind != yaml.ScalarNode:
			c.fault(item, "%s takes no keys below it; every key starts at the left margin", f.Name)
		default:
			if err := set(f, item.Value); err != nil {
				c.fault(item, "%v", err)
			} else {
				values = append(values, item.Value)
			}
		}
	}
	return values
}
