package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/hostd-project/hostd/internal/base/textfile"
)

// UserDataWarning says why cloud-init would ignore user data that is meant as a cloud-config.
// It is empty for any other data, and quotes none of it, since that can hold secrets.
func UserDataWarning(data []byte) string {
	text, _ := textfile.Decode(data) // what is not text is no cloud-config
	rest, ok := strings.CutPrefix(strings.ToLower(strings.TrimSpace(text)), "#cloud-config")
	if !ok || strings.HasPrefix(rest, "-archive") || strings.HasPrefix(rest, "-jsonp") { // those two are lists
		return ""
	}
	if fault := cloudConfigFault(data); fault != "" {
		return "the user data begins #cloud-config, but cloud-init will ignore it: " + fault
	}
	return ""
}

func cloudConfigFault(data []byte) string {
	if !bytes.HasPrefix(bytes.TrimSpace(data), []byte("#")) {
		return "it has a byte order mark; save it as UTF-8 without one"
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	var document yaml.Node
	err := decoder.Decode(&document)
	if err == nil {
		if err = decoder.Decode(new(yaml.Node)); err == nil {
			return "it holds more than one YAML document"
		}
	}
	switch syntax, isSyntax := errors.AsType[*yaml.LoadError](err); {
	case isSyntax && syntax.Mark.Line > 0:
		return fmt.Sprintf("it is not YAML at line %d; %s", syntax.Mark.Line, syntaxAdvice(string(data), syntax.Mark.Line))
	case !errors.Is(err, io.EOF):
		return "it is not YAML in UTF-8"
	case len(document.Content) > 0 && document.Content[0].Kind != yaml.MappingNode && !isNull(document.Content[0]):
		return "it is not a YAML mapping of keys to values"
	}
	return ""
}
