package biosname

import "regexp"

var (
	secret = regexp.MustCompile(`(?i)passw|passphrase|pwd|secret`)
	// aboutSecret is a name such as Dell's PasswordStatus, or Supermicro's PasswordCheck with its suffix.
	aboutSecret = regexp.MustCompile(`(?i)(status|check|length|count|policy|period)([_#][0-9a-f]{4})?$`)
)

// IsSecret reports whether the name is that of a password, or of its hash or salt.
func IsSecret(name string) bool { return secret.MatchString(name) && !aboutSecret.MatchString(name) }
