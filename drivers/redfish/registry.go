package redfish

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	intern "unique"

	"github.com/hostd-project/hostd/drivers/redfish/internal/bios"
)

// knownRegistry spares a handle the download of up to 700 kB while the BIOS stays as it is. Machines
// that are alike share the memory of one copy, but no BMC's word is taken for another's.
type knownRegistry struct {
	// state covers the values too, since Dell's registry says what they lock at the moment.
	state   [sha256.Size]byte
	encoded intern.Handle[string]
}

// registry returns an empty one if the BMC has none.
func (h *handle) registry(ctx context.Context, sys system, b biosState) (bios.Registry, error) {
	state := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", sys.BiosVersion, b.current.AttributeRegistry, b.current.Attributes, b.pending()))
	var r bios.Registry
	if known := h.knownRegistry.Load(); known != nil && known.state == state {
		return r, decode([]byte(known.encoded.Value()), &r)
	}
	files, err := h.registryFiles(ctx, b.current.AttributeRegistry)
	for _, file := range files {
		var entries bios.Entries
		if entries, err = h.readRegistry(ctx, file); err != nil && !declined(err) {
			break
		}
		if r = entries.Describe(b.current.Attributes); len(r) > 0 {
			encoded, _ := json.Marshal(r) // it is plain data
			h.knownRegistry.Store(&knownRegistry{state, intern.Make(string(encoded))})
			break
		}
	}
	if declined(err) {
		err = nil
	}
	return r, err
}

// registryFiles lists those that may be the BIOS's, best first. Dell and Supermicro name one that they do not have, and NVIDIA names none.
func (h *handle) registryFiles(ctx context.Context, id string) ([]link, error) {
	const most = 4
	root, err := get[struct{ Registries link }](ctx, h, rootPath+"/")
	if err != nil {
		return nil, err
	}
	files, err := h.members(ctx, root.Registries)
	named := func(l link) bool { return strings.EqualFold(path.Base(l.Path), id) }
	files = slices.DeleteFunc(files, func(l link) bool {
		return !named(l) && !strings.Contains(strings.ToLower(path.Base(l.Path)), "biosattribute")
	})
	slices.SortStableFunc(files, func(x, y link) int { return cmp.Compare(rank(named(x)), rank(named(y))) })
	return files[:min(len(files), most)], err
}

func (h *handle) readRegistry(ctx context.Context, file link) (bios.Entries, error) {
	type location struct {
		Language string
		URI      link
	}
	about, err := get[struct{ Location []location }](ctx, h, file.Path)
	local := slices.DeleteFunc(about.Location, func(l location) bool { return l.URI.Path == "" })
	if err != nil || len(local) == 0 {
		return bios.Entries{}, err
	}
	english := max(0, slices.IndexFunc(local, func(l location) bool { return strings.HasPrefix(l.Language, "en") }))
	whole, err := get[struct{ RegistryEntries bios.Entries }](ctx, h, local[english].URI.Path)
	return whole.RegistryEntries, err
}
