package dns

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/flyball-io/flyball/internal/federation/dns/azuredns"
	"github.com/flyball-io/flyball/internal/federation/dns/clouddns"
	"github.com/flyball-io/flyball/internal/federation/dns/coredns"
	"github.com/flyball-io/flyball/internal/federation/dns/zone"
)

func expect(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestValidate(t *testing.T) {
	for want, change := range map[string]func(*Settings){
		"":                                 func(s *Settings) { s.Suffix = "Fed.example.COM." },
		"coredns":                          func(s *Settings) { s.Provider = "cordns" },
		"needs --federation-name":          func(s *Settings) { s.Federation = "" },
		`--federation-name: "a.b"`:         func(s *Settings) { s.Federation = "a.b" },
		"needs --zone-name or --zone-id":   func(s *Settings) { s.ZoneName = "" },
		`--zone-name: ""`:                  func(s *Settings) { s.ZoneName = "example..com" },
		`--service-dns-suffix: "a/b"`:      func(s *Settings) { s.Suffix = "a/b.example.com" },
		"myexample.com is not in the zone": func(s *Settings) { s.Suffix = "myexample.com" },
		"--dns-owner-id":                   func(s *Settings) { s.Owner = "a,b" },
		"--dns-refresh-period":             func(s *Settings) { s.RefreshPeriod.Duration = -1 },
	} {
		s := Settings{Provider: "coredns", Federation: "Fed", ZoneName: "Example.com."}
		change(&s)
		expect(t, s.Validate(), want)
	}
}

func TestChooseZone(t *testing.T) {
	zones := []zone.Zone{{ID: "1", Name: "a.test"}, {ID: "2", Name: "b.test"}, {ID: "3", Name: "b.test"}}
	for _, tt := range []struct{ id, name, want, problem string }{
		{"", "A.test.", "1", ""}, {"3", "", "3", ""}, {"2", "b.test", "2", ""},
		{"", "b.test", "", "choose one of 2, 3"}, {"1", "b.test", "", "no such zone"},
	} {
		z, err := zone.Choose(zones, tt.id, tt.name)
		if expect(t, err, tt.problem); z.ID != tt.want {
			t.Errorf("%+v: got %+v", tt, z)
		}
	}
}

func save(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "dns.conf")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func readsAsSaved[C comparable](t *testing.T, load func(string) (C, error), clean string, want C) {
	t.Helper()
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	expect(t, err, "")
	for _, text := range []string{clean, "\ufeff" + windows, wide, "; why\n\n# what\n" + strings.TrimSpace(strings.Replace(clean, "Global", "global", 1))} {
		if got, err := load(save(t, text)); err != nil || got != want {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
}

func TestProviderFiles(t *testing.T) {
	readsAsSaved(t, coredns.Load, "[Global]\netcd-endpoints = http://a:2379,http://b:2379\nzones = example.com.\ncoredns-endpoints = 192.0.2.1:53\n",
		coredns.Config{Endpoints: "http://a:2379,http://b:2379", Zones: "example.com.", Servers: "192.0.2.1:53"})
	readsAsSaved(t, azuredns.Load, "[Global]\nsubscription-id = s\ntenant-id = t\nclient-id = c\nsecret = \"a#b=\"\nresourceGroup = g\n",
		azuredns.Config{Subscription: "s", Tenant: "t", Client: "c", Secret: "a#b=", ResourceGroup: "g"})
	readsAsSaved(t, clouddns.Load, "[Global]\nproject-id = p\nnetwork-name = n\ntoken-url = https://tokens.example/t\ntoken-body = \"{\\\"n\\\":1}\"\n",
		clouddns.Config{Project: "p", TokenURL: "https://tokens.example/t", TokenBody: `{"n":1}`})

	for _, tt := range []struct{ provider, text, want string }{
		{"aws-route53", "", ""},
		{"google-clouddns", "[Global]\ntoken-url = nil\n", ""},
		{"google-clouddns", "[Global]\ntoken-url = tokens.example\n", "token-url must be"},
		{"coredns", "", "needs etcd-endpoints and zones"},
		{"coredns", "[Global]\netcd-endpoints = e\nzones = z\netcd-key-file = k\n", "go together"},
		{"coredns", "[Global]\netcd-endpoints = e\nzones = z\netcd-ca-fle = k\n", "etcd-ca-fle"},
		{"coredns", "zones = z\n", "expected section header"},
		{"coredns", strings.Repeat("#\n", 1<<20), "limit of 1 MiB"},
		{"azure-azuredns", "[Global]\nsubscription-id = s\ntenant-id = t\nclient-id = c\nsecret = hunter2\n", "needs resourceGroup"},
		{"azure-azuredns", "[Global]\nsecret = \"hunter2\n", "not terminated"},
	} {
		_, err := Settings{Provider: tt.provider, ProviderConfig: save(t, tt.text)}.Load()
		if expect(t, err, tt.want); err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the secret is in %q", err)
		}
	}
}
