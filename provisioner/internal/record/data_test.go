package record

import (
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/store"
)

// Stored idempotency keys hold a digest of this text, so a retry across an upgrade depends on every byte.
func TestJSONTextIsJSON(t *testing.T) {
	boot := api.FirstBoot{Hostname: "<a&b>\n", UserData: []byte("\xff\n")}
	if got, want := JSONText(boot), string(JSON(boot)); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestASealedValueOpensAgain(t *testing.T) {
	key := store.NewKey()
	sealed := Seal(key, "owner", "hunter2")
	if _, err := sealed.Open(key, "thief"); err == nil {
		t.Error("it opened for another owner")
	}
	for range 2 {
		if got, err := sealed.Open(key, "owner"); got != "hunter2" || err != nil {
			t.Errorf("opened %q, %v", got, err)
		}
	}
}
