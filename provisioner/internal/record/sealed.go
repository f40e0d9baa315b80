package record

import (
	"encoding/hex"
	"encoding/json"
	"slices"
)

// Key is the sealing key, which is kept outside the store. Seal and Open work in place.
type Key interface {
	Seal(owner string, secret []byte) []byte
	Open(owner string, sealed []byte) ([]byte, error)
	Derive(parts ...string) []byte
}

// Sealed is a T that is stored encrypted. It opens only for the owner that it
// was sealed for, so it cannot be moved to another record.
type Sealed[T any] []byte

// Seal encrypts a value for an owner, which is the id of the record that holds it.
func Seal[T any](key Key, owner string, value T) Sealed[T] { return key.Seal(owner, JSON(value)) }

// Open decrypts the value.
func (s Sealed[T]) Open(key Key, owner string) (T, error) { return slices.Clone(s).Take(key, owner) }

// Take is Open for a large value that nothing else holds. It overwrites s, which saves a copy.
func (s Sealed[T]) Take(key Key, owner string) (value T, err error) {
	plain, err := key.Open(owner, s)
	if err != nil {
		return value, err
	}
	err = json.Unmarshal(plain, &value)
	return value, err
}

// Digest is a short keyed hash, which is safe to store or show even if the parts are secret.
func Digest(key Key, parts ...string) string { return hex.EncodeToString(key.Derive(parts...)[:16]) }
