package fetch

import (
	"encoding/binary"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/hostd-project/hostd/api"
)

func TestChecksumFilesOfTheDistributions(t *testing.T) {
	const signed, signature = "-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n", "-----BEGIN PGP SIGNATURE-----\n\niQIzBAEBCAAdFiEE\n=Xk3q\n-----END PGP SIGNATURE-----\n"
	// $R is the right digest and $W a wrong one, $N the image's name, and $M and $S an MD5 and a SHA-1.
	shapes := []struct {
		who, file, text string
		digits          int
	}{
		{"Debian", "SHA512SUMS", "$W  os.json\n$R  $N\n$W  os.raw\n", 128},
		{"Ubuntu", "SHA256SUMS", "$W *os-root.tar.xz\n$R *$N\n", 64},
		{"Fedora", "CHECKSUM", signed + "# $N: 5 bytes\nSHA256 ($N) = $R\n# b.xz: 5 bytes\nSHA256 (b.xz) = $W\n" + signature, 64},
		{"CentOS", "$N.SHA256SUM", "# $N: 1258291200 bytes\nSHA256 ($N) = $R\n", 64},
		{"Rocky", "$N.CHECKSUM", "# $N: 544997376 bytes\nSHA256 ($N) = $R\n", 64},
		{"Alma", "CHECKSUM", "$W  os-20250520.qcow2\n$R  $N\n", 64},
		{"openSUSE", "$N.sha256", "$R  os-1.0.1-Build6.63.qcow2\n", 64},
		{"openSUSE, signed", "$N.sha256", signed + "$R  os-Snapshot20190925.qcow2\n\n" + signature, 64},
		{"Arch", "$N.SHA256", "$R  $N\n", 64},
		{"Alpine", "$N.sha512", "$R\n", 128},
		{"Flatcar", "$N.DIGESTS", "# MD5 HASH\n$M  $N\n# SHA1 HASH\n$S  $N\n# SHA512 HASH\n$R  $N\n", 128},
		{"Gentoo", "$N.DIGESTS", signed + "# BLAKE2B HASH\n$W  $N\n# SHA512 HASH\n$R  $N\n# WHIRLPOOL HASH\n$W  $N\n" + signature, 128},
		{"Talos", "sha512sum.txt", "$W  metal-arm64.raw.zst\n$R  $N\n", 128},
		{"FreeBSD", "CHECKSUM.SHA512", "SHA512 (os.raw.xz) = $W\nSHA512 ($N) = $R\n", 128},
		{"Windows", "sums.txt", "$W *.\\other.img\n$R *.\\$N\n", 64},
	}
	var body []byte
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) }))
	defer server.Close()
	image, _ := url.Parse(server.URL + "/os.qcow2")
	session := NewClient(Config{Idle: time.Minute}).Session(image, api.Login{}, nil)
	for _, shape := range shapes {
		right := strings.Repeat("ab", shape.digits/2)
		fill := strings.NewReplacer("$R", right, "$W", strings.Repeat("cd", shape.digits/2), "$N", "os.qcow2",
			"$M", strings.Repeat("1", 32), "$S", strings.Repeat("2", 40)).Replace
		text := fill(shape.text)
		saved := "\ufeff" + strings.NewReplacer("\n", "\r\n", right, strings.ToUpper(right)).Replace(text)
		wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(saved)))
		for _, body = range [][]byte{[]byte(text), []byte(saved), wide} {
			if got, err := session.Digest(t.Context(), image.JoinPath("..", fill(shape.file))); string(got) != right {
				t.Errorf("%s, as %.30q: got %q, %v", shape.who, body, string(got), err)
			}
		}
	}
}
