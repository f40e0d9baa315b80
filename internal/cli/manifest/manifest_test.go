package manifest

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	utf "golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can still pick another
	os.Exit(m.Run())
}

func read(name, text string) Result {
	r := NewReader(Options{
		Scope: api.Scope{Tenant: api.Default, Namespace: api.Default},
		// The real one belongs to hostctl's flags, and its scripts test it.
		ParseHints: func(text string) (map[string]any, error) { return wholeHints(object{"serial": text}), nil },
	})
	r.Read(name, []byte(text))
	return r.Finish()
}

func items(t *testing.T, name, text string) string {
	t.Helper()
	result := read(name, text)
	data, err := json.Marshal(result.Items)
	if err != nil || len(result.Faults) > 0 || len(result.Items) == 0 {
		t.Errorf("%q gave %d items, %v, %v", text, len(result.Items), result.Faults, err)
	}
	return string(data)
}

func sample(t *testing.T, name string) string {
	data, err := os.ReadFile(filepath.Join("..", "..", "..", "examples", "apply", name))
	expect.NoError(t, err)
	return string(data)
}

func TestSamplesAsPeopleSaveThem(t *testing.T) {
	encoded := func(e encoding.Encoding) func(string) string {
		return func(text string) string {
			text, err := e.NewEncoder().String(text)
			expect.NoError(t, err)
			return text
		}
	}
	for name, holds := range map[string][]string{
		"rack.csv":    {`"password":"0123"`, `"password":"two words"`, `"password":"grün,blau"`, `"vlans":[{"id":100,"addresses":["198.51.100.11/24"]`},
		"site.yaml":   {`"password":"0123"`, `"firmware":"1.10"`, `"mac":"52:54:00:ab:00:21"`, `"tenants":{"acme":{"quota":2}}`},
		"metal3.yaml": {`{"password":"0123","username":"admin"}`, `"ipmi://192.0.2.31"`, `"adopt":true`, `"secureBoot":true`, `"cleaning":"none"`},
	} {
		clean := sample(t, name)
		want := items(t, name, clean)
		for _, part := range holds {
			if !strings.Contains(want, part) {
				t.Errorf("%s lacks %s: %s", name, part, want)
			}
		}
		for way, save := range map[string]func(string) string{
			"BOM": encoded(utf.UTF8BOM), "Windows-1252": encoded(charmap.Windows1252),
			"UTF-16LE": encoded(utf.UTF16(utf.LittleEndian, utf.UseBOM)), "UTF-16BE": encoded(utf.UTF16(utf.BigEndian, utf.UseBOM)),
			"CRLF": strings.NewReplacer("\n", "\r\n").Replace, "CR": strings.NewReplacer("\n", "\r").Replace,
			"non-breaking spaces": strings.NewReplacer("\n  ", "\n\u00a0\u00a0", ": ", ":\u00a0").Replace,
			"twice": func(text string) string {
				return text + strings.Repeat("---\n", strings.Count(name, ".yaml")) + "\ufeff" + text
			},
		} {
			for _, called := range []string{name, "stdin"} {
				if got := items(t, called, save(clean)); got != want {
					t.Errorf("%s as %s, %s:\ngot  %s\nwant %s", name, called, way, got, want)
				}
			}
		}
	}
}

func TestOneHostInManySpellings(t *testing.T) {
	const want = `[{"kind":"Host","tenant":"default","namespace":"default","name":"a","labels":{"k":"v w"},` +
		`"spec":{"adopt":true,"bmc":{"address":"192.0.2.1"},"mac":"52:54:00:ab:00:01"},"login":{"username":"u","password":"0123"}}]`
	const header, row = "name,bmc,username,password,mac,labels,adopt\n", "a,192.0.2.1,u,0123,52:54:00:ab:00:01,k=v w,yes\n"
	separated := func(s string) string { return strings.ReplaceAll(header+row, ",", s) }
	for _, text := range []string{
		header + row, separated(";"), separated("\t"), separated("|"), separated(" , "), separated("\u00a0,\u200b"),
		"sep=;\n" + separated(";"), "sep=^\n" + separated("^"),
		"Rack 1: \"new\" hosts,,,\n\n" + header + ",,,,\n# a comment\n" + row + "\n,,\n",
		"\"Rack 1\n" + header + row,
		"```csv\n" + header + row + "```\n", "~~~\n" + header + row + "~~~",
		"| " + strings.NewReplacer(",", " | ", "\n", " |\n| ").Replace(header+"---,:--,--:,---,---,---,---\n"+row),
		"," + strings.ReplaceAll(header, "\n", ",,\n") + "," + row,
		"Host Name,iDRAC IP,BMC_User,Password (BMC),MAC Address,Label:k,Adopted?\na,https://192.0.2.1/,u,0123,52-54-00-AB-00-01,v w,X",
		header + `"a" , "https://192.0.2.1:443/login.html",u,="0123",5254.00ab.0001,k: v w,TRUE`,
		header + `a,192.0.2.1,u,"=""0123""",525400AB0001,"k = v w;",1`,
		"kind: host\nname: a\nlabels: {k: v w}\nlogin: {username: u, password: 0123}\n" +
			"spec:\n  <<: {adopt: yes}\n  bmc: {address: 'https://192.0.2.1'}\n  mac: 52:54:00:ab:00:01\n  arch:\n",
		"{\n\t\"items\": " + want + "}", want + "\n" + want,
	} {
		if got := items(t, "stdin", text); got != want {
			t.Errorf("%q:\ngot  %s\nwant %s", text, got, want)
		}
	}
}

func TestValues(t *testing.T) {
	const host = "kind: BareMetalHost\nmetadata: {name: a}\nspec: "
	for text, want := range map[string]string{
		"name,ip,vlan\na,dhcp,1.00E+02":                                                   `"id":100,`,
		"apiVersion: metal3.io/v1alpha1\nkind: BAREMETALHOST\nmetadata: {name: a}":        `"kind":"Host"`,
		"name,user,password\na,u,pa\"ss":                                                  `"password":"pa\"ss"`,
		"name,user,password\na,u,\" p \"":                                                 `"password":" p "`,
		"password,user,name\n#p,u,a":                                                      `"password":"#p"`,
		"name,ip,netmask,mtu\na,192.0.2.5,255.255.254.0,\"9,000\"":                        `"mtu":9000,"addresses":["192.0.2.5/23"]`,
		"name,ip,vlan\na,DHCP,7.0":                                                        `"vlans":[{"id":7,"dhcp4":true}]`,
		"name,tags\na,x=1 y=2":                                                            `{"x":"1","y":"2"}`,
		"name,S/N\na,0123":                                                                `"spec":{"serial":"0123"}`,
		"name,Service Tag,Serial Number\na,7XK2PQ3,CN1234":                                `"spec":{"serial":"7XK2PQ3"}`,
		"name,Serial,Service Tag\na,CZ1234,N/A":                                           `"spec":{"serial":"CZ1234"}`,
		"name,hold\na,x":                                                                  `"held":true`,
		"name,maintenance\na,no":                                                          `"maintenance":""`,
		"name,bmc\na,https://[2001:db8::1]/redfish/v1/Systems/1":                          `"redfish://[2001:db8::1]/redfish/v1/Systems/1"`,
		"kind: Host\nname: 010\nlabels: {a: null, b: }":                                   `"name":"010","labels":{"a":null,"b":""}`,
		"kind: Pool\nname: a\nspec: {tenants: {b: , c: {quota: 010}}}":                    `{"b":{},"c":{"quota":10}}`,
		"kind: Claim\nname: a\nspec: {minGPUs: 2}":                                        `"minGPUs":2`,
		"kind: Claim\nname: a\nfirstBoot: {userData: '#!'}":                               `"userData":"IyE="`,
		"kind: Claim\nname: a\nfirstBoot: {userData: !!binary IyE=}":                      `"userData":"IyE="`,
		`{"kind":"Host","name":"a","labels":{"a":"\ud83d\ude00\/"}}`:                      `"😀/"`,
		host + "{bmc: {address: '2001:db8::1'}}":                                          `"ipmi://[2001:db8::1]"`,
		host + "{customDeploy: {method: x}}":                                              `"spec":{"adopt":true}`,
		host + "{image: {url: ''}, externallyProvisioned: false, inspectionMode: fast}":   `"spec":{"inspect":"bmc"}`,
		host + "{rootDeviceHints: {wwnWithExtension: 0x12, wwn: 0x1, rotational: false}}": `"rotational":false,"serial":null,"vendorContains":null,"wwn":"0x12"`,
	} {
		if got := items(t, "stdin", text); !strings.Contains(got, want) {
			t.Errorf("%q gave %s, without %s", text, got, want)
		}
	}
}

func TestFaultsNameTheCauseAndNoPassword(t *testing.T) {
	const (
		login  = "name,user,password\n"
		secret = "kind: BareMetalHost\nmetadata: {name: a}\nspec: {bmc: {credentialsName: s}}\n---\nkind: Secret\n"
	)
	bomb := "kind: List\nx0: &x0 [~, ~]\n"
	for i := range 6 {
		bomb += fmt.Sprintf("x%d: &x%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*x%d,", i), 30))
	}
	for text, want := range map[string]string{
		"PK\x03\x04\x14\x00":                                "f: it is a workbook (.xlsx",
		"a,b\n1,2":                                          "f: found no header",
		"name,ip,address\n":                                 `f:1: the columns "ip" and "address" both mean`,
		login + "a,u,1.2E+11":                               "f:2: password: a spreadsheet has turned it into a number",
		login + "\na,u,#NAME?":                              "f:3: password: it is a spreadsheet's error",
		login + "a,u,hush,hush":                             "f:2: the row has 4 values, and the header 3",
		login + "a,u,\"hush\nb,u,p":                         "f:2: a value begins with a quote",
		login + "a,u":                                       "f:2: host \"a\" has a username and no password",
		login + ",u,hush":                                   "f:2: this host has no name",
		login + "a,u,hush\na,u,hush2":                       `f:3: host "a" is also at f:2`,
		login + "1-Feb,u,hush":                              "turned it into a date",
		"name;mac\na;5,254E+11":                             "scientific notation",
		"name,mac\na,1122334455":                            "dropped the zeros",
		"name,bmc\na,192168100101":                          "dropped an IP address's dots",
		"name,bmc\na,https://u:hush@192.0.2.1":              "it holds a login",
		"name,bmc\na,http://192.0.2.1":                      "in the clear",
		"name,ip\na,192.0.2.1":                              "if it is the BMC's address, call the column bmc",
		"name,ipv4,ipv6,prefix\na,192.0.2.1,2001:db8::1,24": "2001:db8::1 needs its prefix length",
		"name,labels\na,rack r1":                            "want KEY=VALUE",
		"name,gateway\na,192.0.2.1":                         "no address",
		"name,adopt\na,maybe":                               `adopt is "maybe": want yes or no`,

		"kind: Host\nname: a\nspec:\n  adpot: true":                       `f:4: spec has no field "adpot"`,
		"kind: Host\nname: a\nname: b":                                    `f:3: "name" is already on line 2`,
		"kind: Hots\nname: a":                                             `f:1: kind is "Hots"`,
		"kind: Host\nname: a\nlogin:\n  password: #hush":                  "f:4: login.password is empty",
		"kind: Host\nname: a\nlogin:\n  password: *hush":                  "begins with * or &",
		"kind: Host\nname: a\nlogin:\n  password: !hush hush":             "f:4: login.password: put a value that begins with !",
		"kind: Host\nname: a\nlogin: {password: a,hush}":                  "f:3: login has no field",
		"kind: Claim\nname: a\nfirstBoot: {userData: IyE=}":               "looks like base64",
		"[\n{\"kind\":\"Host\",\"name\":\"a\",\n\"spec\":{\"adopt\":7}}]": "f:3: spec.adopt: want true or false",
		"name,ip,vlan\na,dhcp,1.23E+03":                                   "digits are lost",
		"kind: Host\nlabels:\n\ta: b":                                     "indent with spaces, not tabs",
		"```yaml\nkind: Host\n```":                                        "remove the ``` lines",
		"apiVersion: metal3.io/v1alpha1\nkind: BareMetlHost\nmetadata: {}\nspec: {bmc: {credentialsName: s}}": "is BareMetalHost meant?",
		"items: &a [*a]":    "nested more than",
		bomb + "items: *x6": "over the limit",

		"kind: BareMetalHost\nmetadata: {name: a}\nimage: {url: x}":                "f:3: a BareMetalHost has no field \"image\"",
		secret + "metadata: {name: s}\ndata: {username: dQ==, password: hush!}":    "f:7: data.password is not text in base64",
		secret + "metadata: {name: s}\nstringData: {password: hush}":               `f:5: Secret "s" has no username`,
		secret + "metadata: {name: s, namespace: b}\nstringData: {password: hush}": "they must be in the same one",
		"name,bmc\n" + strings.Repeat("a,fake://a\n", api.MaxApplyItems+1):         "up to 25000 resources",
	} {
		if faults := read("f", text).Faults; len(faults) != 1 || !strings.Contains(faults[0].String(), want) || strings.Contains(faults[0].Text, "hush") {
			t.Errorf("%.100q gave %.500s, want %q", text, fmt.Sprint(faults), want)
		}
	}
}

func TestAnyQuotedPasswordArrives(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		password := rapid.StringMatching(`[ ,;"#a0é|\t]{0,6}[a"][ ,;"a]{0,4}`).Draw(t, "password")
		result := read("f.csv", "name,user,password,adopt\na,u,\""+strings.ReplaceAll(password, `"`, `""`)+"\",x\n")
		if !slices.ContainsFunc(result.Items, func(i api.ApplyItem) bool { return i.Login.Password.Reveal() == password }) {
			t.Fatalf("%q was lost: %v", password, result.Faults)
		}
	})
}

func TestNetBoxExport(t *testing.T) {
	const header = "Name,Status,Site,Rack,IP Address,IPv4 Address,IPv6 Address,OOB IP,Tags\n"
	for row, want := range map[string]string{
		`db-01,Active,North 1,R07,,,,192.0.2.11/24,"prod,Needs Repair"`: `"labels":{"needs-repair":"","prod":""},"spec":{"bmc":{"address":"192.0.2.11"}}`,
		`db-01,Active,,,2001:db8::5/64,198.51.100.5/24,2001:db8::5/64,2001:db8:1::11/64,"GPU,本番,R&D (old),env: prod"`: `"labels":{"GPU":"","env":"prod","r-d-old":""},` +
			`"spec":{"bmc":{"address":"2001:db8:1::11"},"network":{"interfaces":[{"addresses":["2001:db8::5/64","198.51.100.5/24"]}]}}`,
	} {
		expect.Equal(t, row, items(t, "netbox_devices.csv", header+row), `[{"kind":"Host","tenant":"default","namespace":"default","name":"db-01",`+want+"}]")
	}
}

func TestUserDataWarning(t *testing.T) {
	for data, want := range map[string]string{
		"": "", "#!/bin/sh\n: {": "", "\x1f\x8b\x08\x00": "", "## template: jinja\n#cloud-config\n{% if x %}": "",
		"#cloud-config": "", "#cloud-config\r\na: 1\r\na: 2\r\n": "", "#cloud-config\n---\na: 1\n...\n": "", "#cloud-config-archive\n- a": "",
		"#cloud-config\nusers:\n\t- hush":  "not YAML at line 3; indent with spaces",
		"\n#Cloud-Config\npassword: *hush": "not YAML",
		"#cloud-config\na: b: hush":        "not YAML at line 2",
		"#cloud-config\na: gr\xfcn hush":   "not YAML",
		"#cloud-config\npassword:hush":     "not a YAML mapping",
		"#cloud-config\na: 1\n---\nb: 2":   "more than one",
		"\ufeff#cloud-config\na: 1":        "byte order mark",
		"\xff\xfe" + strings.Join(strings.Split("#cloud-config\n", ""), "\x00") + "\x00": "byte order mark",
	} {
		if got := UserDataWarning([]byte(data)); !strings.Contains(got, want) || (got == "") != (want == "") || strings.Contains(got, "hush") {
			t.Errorf("%q gave %q, want %q", data, got, want)
		}
	}
}
