package auto_test

import (
	"strings"
	"testing"

	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/drivers/auto"
	"github.com/hostd-project/hostd/drivers/manual"
)

func TestItIsNotSuggestedAsAScheme(t *testing.T) {
	registry, err := drivers.NewRegistry(auto.New(nil, nil), manual.New())
	if err != nil {
		t.Fatal(err)
	}
	if _, _, err := registry.Lookup("nonesuch://bmc"); err == nil || !strings.Contains(err.Error(), "use one of manual") {
		t.Errorf("got %v", err)
	}
}
