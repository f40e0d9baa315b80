package kinds

import (
	"fmt"
	"iter"
	"maps"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
	"github.com/hostd-project/hostd/provisioner/internal/rules/catalog"
	"github.com/hostd-project/hostd/provisioner/internal/view"
)

// Kind describes one kind of resource. R is its record, T what the API shows, and New what it is made from.
type Kind[R record.Object, T, New any] struct {
	table record.Table[R]
	traits
	show func(view.View, R) T
	// find returns the test for api.ListOptions.Find. It is nil if the kind cannot be searched.
	find func(view.View, rules.Call, string) (func(R) bool, error)

	// These three are nil for a kind that only hostd makes.
	create func(*rules.Tx, rules.Call, api.Scope, New) (R, error)
	patch  func(*rules.Tx, rules.Call, R, rules.Patch) error
	remove func(*rules.Tx, rules.Call, R, api.DeleteOptions) (*record.Operation, error)

	// contents returns what apply compares. It is nil for a kind that cannot be applied.
	contents func(rules.Snapshot, R) contents
	// restate, if it is set, fits the patch that apply makes from an item to the stored object.
	restate func(*applying, R, *rules.Patch) error
}

// traits is the part of a descriptor that does not depend on the kind's types.
type traits struct {
	name api.Kind
	// depth is how many names the kind's scope has.
	depth int
	// withScope is what the delete of the scope that holds the kind does to it.
	withScope scopeRole
	// expire, if it is set, removes a batch of those that are past their retention, and returns how many.
	expire func(*rules.Tx, Limits) int
}

// The depths.
const (
	inSite = iota
	inTenant
	inNamespace
)

type scopeRole int

const (
	// awaited objects have deletes of their own, which the scope waits for.
	awaited scopeRole = iota + 1
	// removedLast objects stay for as long as cleanup may need them, and go with the scope.
	removedLast
	// outlives objects stay after their scope, or are in none.
	outlives
)

// The kinds. Each comes after those that it can refer to, since apply goes in this order.
var (
	Tenants = define(Kind[*record.Scope, api.Tenant, api.NewScope]{
		table: record.Tenants, traits: traits{name: api.KindTenant, depth: inSite, withScope: outlives}, show: view.View.ShowTenant,
		create: (*rules.Tx).CreateTenant, patch: (*rules.Tx).PatchScope, remove: (*rules.Tx).DeleteScope, contents: scopeContents,
	})
	Namespaces = define(Kind[*record.Scope, api.Namespace, api.NewScope]{
		table: record.Namespaces, traits: traits{name: api.KindNamespace, depth: inTenant, withScope: awaited}, show: view.View.ShowNamespace,
		create: (*rules.Tx).CreateNamespace, patch: (*rules.Tx).PatchScope, remove: (*rules.Tx).DeleteScope, contents: scopeContents,
	})
	Credentials = define(Kind[*record.Credential, api.Credential, api.NewCredential]{
		table: record.Credentials, traits: traits{name: api.KindCredential, depth: inNamespace, withScope: removedLast}, show: view.View.ShowCredential,
		create: (*rules.Tx).CreateCredential, patch: (*rules.Tx).PatchCredential, remove: (*rules.Tx).DeleteCredential,
		contents: credentialContents, restate: restateCredential,
	})
	// A deployment has its own copy of its image's origin, so an image can be removed at once.
	Images = define(Kind[*record.Image, api.Image, api.NewImage]{
		table: record.Images, traits: traits{name: api.KindImage, depth: inNamespace, withScope: removedLast}, show: view.View.ShowImage,
		create: catalog.CreateImage, patch: catalog.PatchImage, remove: rules.DeleteAtOnce[*record.Image], contents: imageContents,
	})
	Profiles = define(Kind[*record.Profile, api.Profile, api.NewProfile]{
		table: record.Profiles, traits: traits{name: api.KindProfile, depth: inNamespace, withScope: removedLast}, show: view.View.ShowProfile,
		create: catalog.CreateProfile, patch: catalog.PatchProfile, remove: catalog.DeleteProfile, contents: profileContents,
	})
	Pools = define(Kind[*record.Pool, api.Pool, api.NewPool]{
		table: record.Pools, traits: traits{name: api.KindPool, depth: inNamespace, withScope: awaited}, show: view.View.ShowPool,
		create: (*rules.Tx).CreatePool, patch: (*rules.Tx).PatchPool, remove: (*rules.Tx).DeletePool,
		contents: func(_ rules.Snapshot, pool *record.Pool) contents { return contentsOf(pool, pool.Spec, nil) },
	})
	Hosts = define(Kind[*record.Host, api.Host, api.NewHost]{
		table: record.Hosts, traits: traits{name: api.KindHost, depth: inNamespace, withScope: awaited}, show: view.View.ShowHost, find: view.View.FindHosts,
		create: (*rules.Tx).CreateHost, patch: (*rules.Tx).PatchHost, remove: (*rules.Tx).DeleteHost, contents: hostContents, restate: restateHost,
	})
	Claims = define(Kind[*record.Claim, api.Claim, api.NewClaim]{
		table: record.Claims, traits: traits{name: api.KindClaim, depth: inNamespace, withScope: awaited}, show: view.View.ShowClaim,
		create: (*rules.Tx).CreateClaim, patch: (*rules.Tx).PatchClaim, remove: (*rules.Tx).DeleteClaim, restate: restateClaim,
		contents: func(_ rules.Snapshot, c *record.Claim) contents { return contentsOf(c, c.Spec, nil) },
	})
	// A rollout is consent to overwrite disks, so it has no contents and cannot be applied.
	Rollouts = define(Kind[*record.Rollout, api.Rollout, api.NewRollout]{
		table: record.Rollouts, traits: traits{name: api.KindRollout, depth: inNamespace, withScope: removedLast, expire: expireRollouts},
		show: view.View.ShowRollout, create: (*rules.Tx).CreateRollout, patch: (*rules.Tx).PatchRollout, remove: deleteRollout,
	})
	Tokens = define(Kind[*record.Token, api.Token, api.NewToken]{
		table: record.Tokens, traits: traits{name: api.KindToken, depth: inSite, withScope: outlives}, show: view.View.ShowToken,
		create: catalog.CreateToken, patch: catalog.PatchToken, remove: rules.DeleteAtOnce[*record.Token],
	})
	Tombstones = define(Kind[*record.Tombstone, api.Tombstone, struct{}]{
		table: record.Tombstones, traits: traits{name: api.KindTombstone, depth: inNamespace, withScope: outlives, expire: expireTombstones},
		show: view.View.ShowTombstone,
	})
)

// described is a Kind without its types.
type described struct {
	traits
	// apply is nil for a kind that cannot be applied.
	apply func(*applying, api.ApplyItem) (api.AppliedItem, error)
}

var (
	// all has the kinds in the order of their definitions.
	all []described
	// decoders has the table of every kind, and those of the records that are not resources.
	decoders = map[string]func([]byte) (record.Record, error){
		string(record.Operations): record.Operations.Decode, string(record.Rejections): record.Rejections.Decode,
		string(record.DHCPLeases): record.DHCPLeases.Decode, string(record.Uploads): record.Uploads.Decode, string(record.Counts): record.Counts.Decode,
		string(record.Chains): record.Chains.Decode, string(record.FirstBoots): record.FirstBoots.Decode, string(record.Targets): record.Targets.Decode,
	}
)

func define[R record.Object, T, New any](k Kind[R, T, New]) *Kind[R, T, New] {
	if k.withScope == 0 || string(k.table) != string(record.TableOf(k.name)) {
		panic("the descriptor of " + k.name + " lacks withScope, or its table is not named after it")
	}
	entry := described{traits: k.traits}
	if k.contents != nil {
		entry.apply = k.apply
	}
	all, decoders[string(k.table)] = append(all, entry), k.table.Decode
	return &k
}

// Tables yields the name of every table that can be stored.
func Tables() iter.Seq[string] { return maps.Keys(decoders) }

// Decode reads a stored record.
func Decode(key string, value []byte) (record.Record, error) {
	table, _, _ := strings.Cut(key, "/")
	decode := decoders[table+"/"]
	if decode == nil {
		return nil, fmt.Errorf("%q is of a kind that this version does not know", key)
	}
	r, err := decode(value)
	if err != nil {
		return nil, fmt.Errorf("%q is damaged: %w", key, err)
	}
	return r, nil
}

// ContinueDelete takes the delete of the tenant or namespace with a uid one step further.
func ContinueDelete(tx *rules.Tx, uid string) error {
	scope := record.Find[*record.Scope](tx.State, record.ByUID(uid))
	if scope == nil {
		return nil
	}
	depth := map[api.Kind]int{api.KindTenant: inTenant, api.KindNamespace: inNamespace}[scope.Kind]
	tables := map[scopeRole][]record.Table[record.Object]{}
	for _, k := range all {
		if k.depth == depth {
			tables[k.withScope] = append(tables[k.withScope], record.TableOf(k.name))
		}
	}
	return tx.ContinueDelete(scope, tables[awaited], tables[removedLast])
}
