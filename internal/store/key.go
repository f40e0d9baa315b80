package store

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

const keySize = 32

// Key seals secrets and derives tokens. It is kept outside the database.
type Key struct {
	// A function, so that no printing of a Key shows the bytes.
	bytes func() []byte
	aead  cipher.AEAD
}

// NewKey makes a random key that is stored nowhere.
func NewKey() *Key {
	secret := make([]byte, keySize)
	_, _ = rand.Read(secret) // it never fails
	return keyFrom(secret)
}

func keyFrom(secret []byte) *Key {
	k := &Key{bytes: func() []byte { return secret }}
	// Neither fails with a key of 32 bytes.
	block, _ := aes.NewCipher(k.Derive("seal"))
	k.aead, _ = cipher.NewGCMWithRandomNonce(block)
	return k
}

// ReadKey reads a key file. A missing one is fs.ErrNotExist.
func ReadKey(path string) (*Key, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	secret, err := hex.DecodeString(strings.TrimSpace(string(text)))
	if err != nil || len(secret) != keySize {
		return nil, fmt.Errorf("%s is damaged: a key is %d hex digits; put it back from a backup", path, 2*keySize)
	}
	return keyFrom(secret), nil
}

// Save writes the key file. It is durable before anything can be sealed with it.
func (k *Key) Save(path string) error {
	return WriteSecretFile(path, []byte(hex.EncodeToString(k.bytes())+"\n"))
}

// Derive returns 32 bytes that depend on the key and on every part.
func (k *Key) Derive(parts ...string) []byte {
	mac := hmac.New(sha256.New, k.bytes())
	for _, part := range parts {
		mac.Write(binary.AppendUvarint(nil, uint64(len(part))))
		// A part can be a whole request, which this does not copy at once. Neither side can fail.
		_, _ = io.CopyN(mac, strings.NewReader(part), int64(len(part)))
	}
	return mac.Sum(nil)
}

// Seal encrypts a secret so that it opens only for the same owner. It may overwrite the secret.
func (k *Key) Seal(owner string, secret []byte) []byte {
	return k.aead.Seal(secret[:0], nil, secret, []byte(owner))
}

// Open decrypts what Seal returned, and overwrites it.
func (k *Key) Open(owner string, sealed []byte) ([]byte, error) {
	secret, err := k.aead.Open(sealed[:0], nil, sealed, []byte(owner))
	if err != nil {
		return nil, errors.New("a sealed secret does not open: the database is damaged, or the key is another's")
	}
	return secret, nil
}
