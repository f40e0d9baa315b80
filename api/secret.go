package api

import (
	"fmt"
	"io"
	"log/slog"
)

const redacted = "[secret]"

// Secret is a password or token. fmt and slog print a placeholder in its
// place. JSON carries the real value, since requests have to.
type Secret string

// Reveal returns the secret itself.
func (s Secret) Reveal() string { return string(s) }

// Format hides the secret from every fmt verb.
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, redacted) }

// LogValue hides the secret from slog.
func (Secret) LogValue() slog.Value { return slog.StringValue(redacted) }

// Login is an account on a BMC.
type Login struct {
	Username string `json:"username"`
	Password Secret `json:"password" writeOnly:"true"`
}

// LogValue keeps slog's JSON handler from marshalling the password.
func (l Login) LogValue() slog.Value { return slog.StringValue(l.Username + ":" + redacted) }
