package ipmikey

import (
	"encoding/hex"
	"errors"
	"strings"
)

// size is that of every key, in bytes. A shorter one is padded with zeros.
const size = 20

// Parse takes up to 20 bytes of text, or hex digits after 0x. Exactly 40 digits, as BMCs show a key,
// need no prefix. It returns nil for no key, which IPMI spells as all zeros. Its error does not quote the key.
func Parse(text string) ([]byte, error) {
	key := []byte(text)
	var err error
	if digits, isHex := strings.CutPrefix(strings.ToLower(text), "0x"); isHex || len(text) == 2*size {
		key, err = hex.DecodeString(digits)
	}
	if err != nil || len(key) > size {
		return nil, errors.New("the IPMI key must be at most 20 bytes of text, or 0x and at most 20 pairs of hex digits")
	}
	var padded [size]byte
	if copy(padded[:], key); padded == [size]byte{} {
		return nil, nil
	}
	return padded[:], nil
}
