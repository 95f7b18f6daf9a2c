package federation

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/flyball-io/flyball/internal/engine/loop"
)

func TestServiceDNSRunsOnlyWithAProvider(t *testing.T) {
	const named = "--dns-provider=aws-route53 --federation-name=fed --zone-name=example.com "
	for args, want := range map[string]string{
		"":                                      "off",
		"--federation-name=fed":                 "off",
		named:                                   "on with 0 workers",
		named + "--concurrent-service-syncs=3":  "on with 3 workers",
		named + "--controllers=services=false":  "off",
		named + "--controllers=*,-service-dns":  "off",
		named + "--dns-provider=coredns":        "needs etcd-endpoints",
		named + "--dns-provider-config=missing": "no such file",
		named + "--service-dns-suffix=a.test":   "not in the zone",
		"--controllers=service-dns=true":        "needs --dns-provider",
	} {
		var f federationFrontEnd
		f.add(pflag.NewFlagSet("", pflag.ContinueOnError))
		if err := f.flags.Parse(strings.Fields(args)); err != nil {
			t.Fatal(err)
		}
		p, err := f.process()
		got := "off"
		if err != nil {
			got = err.Error()
		} else if i := slices.IndexFunc(p.Controllers, func(c loop.Controller) bool { return slices.Contains(c.Aliases, serviceDNS) }); i >= 0 {
			got = fmt.Sprintf("on with %d workers", p.Controllers[i].Workers)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", args, got, want)
		}
	}
}
