package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"
)

// encodeYAML goes by way of JSON, so that both have the same keys in the same order.
func encodeYAML(doc any) ([]byte, error) {
	data, err := json.Marshal(doc)
	if err != nil {
		return nil, err
	}
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	node, err := nextNode(dec)
	if err != nil {
		return nil, err
	}
	return yaml.Dump(node, yaml.WithLineWidth(-1))
}

func nextNode(dec *json.Decoder) (*yaml.Node, error) {
	token, err := dec.Token()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{Kind: yaml.ScalarNode}
	switch token := token.(type) {
	case json.Delim:
		node.Kind = yaml.SequenceNode
		if token == '{' {
			node.Kind = yaml.MappingNode
		}
		for dec.More() {
			child, err := nextNode(dec)
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		_, err = dec.Token()
	case string:
		node.Tag, node.Value = "!!str", token
		if needsQuotes(token) {
			node.Style = yaml.DoubleQuotedStyle
		}
	case nil:
		node.Value = "null"
	default:
		node.Value = fmt.Sprint(token)
	}
	return node, err
}

// needsQuotes errs on the side of YAML 1.1, to which a power of "on" is a
// boolean and the MAC address 52:54:00:12:34:56 a number in base 60.
func needsQuotes(text string) bool {
	words := []string{"y", "n", "yes", "no", "on", "off", "true", "false", "null"}
	return text == "" || !unicode.IsLetter(rune(text[0])) ||
		slices.Contains(words, strings.ToLower(text)) || strings.ContainsFunc(text, unsafeRune)
}

// jsonObject returns a JSON object as it is, and a YAML mapping as JSON.
func jsonObject(data []byte) ([]byte, error) {
	data = bytes.TrimPrefix(data, []byte(byteOrderMark))
	if json.Valid(data) && bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		return data, nil
	}
	dec := yaml.NewDecoder(bytes.NewReader(data))
	var doc yaml.Node
	if err := dec.Decode(&doc); err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("it is neither JSON nor YAML: %w", err)
	}
	if len(doc.Content) != 1 || doc.Content[0].Kind != yaml.MappingNode {
		return nil, errors.New("want a JSON object or a YAML mapping")
	}
	if err := dec.Decode(new(yaml.Node)); !errors.Is(err, io.EOF) {
		return nil, errors.New("it holds more than one YAML document")
	}
	keepText(&doc)
	var value map[string]any
	if err := doc.Decode(&value); err != nil {
		return nil, err
	}
	return json.Marshal(value)
}

// keepText marks as strings the scalars that JSON has no exact form for: keys,
// dates, and numbers such as 0123, which would become 83.
func keepText(node *yaml.Node) {
	for i, child := range node.Content {
		keepText(child)
		if child.Kind != yaml.ScalarNode {
			continue
		}
		tag := child.ShortTag()
		isKey := node.Kind == yaml.MappingNode && i%2 == 0 && tag != "!!merge"
		isOdd := (tag == "!!int" || tag == "!!float") && !json.Valid([]byte(child.Value))
		if isKey || isOdd || tag == "!!timestamp" {
			child.Tag = "!!str"
		}
	}
}
