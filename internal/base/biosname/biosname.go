package biosname

import "regexp"

var (
	secret = regexp.MustCompile(`(?i)passw|passphrase|pwd|secret|(?-i:[Ss]alt)`)
	// aboutSecret finds the switches that only govern a password, such as Dell's PasswordStatus and
	// BootmanagerPassword, or Supermicro's PasswordCheck with its suffix.
	aboutSecret = regexp.MustCompile(`(?i)(status|check|length|count|policy|period)([_#][0-9a-f]{4})?$|^BootmanagerPassword$`)
)

// IsSecret reports whether the name is that of a password, or of its hash or salt.
func IsSecret(name string) bool { return secret.MatchString(name) && !aboutSecret.MatchString(name) }
