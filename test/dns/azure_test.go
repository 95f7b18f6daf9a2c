package dns

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	azcloud "github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"github.com/flyball-io/flyball/internal/federation/dns/azuredns"
	"github.com/flyball-io/flyball/test/testbed"
)

type azureServer struct {
	*cloud
	versions int
}

type staticToken struct{}

func (staticToken) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return azcore.AccessToken{Token: "static", ExpiresOn: time.Now().Add(time.Hour)}, nil
}

func startAzure(t *testing.T, via network) subject {
	const zones = "/subscriptions/sub/resourceGroups/group/providers/Microsoft.Network/dnsZones"
	rates := map[string]*allowance{}
	for operation, most := range map[string]int{"create": 200, "update": 200, "delete": 200, "get": 2000, "list": 60} {
		rates[operation] = &allowance{most: most, period: time.Minute}
	}
	s, mux := &azureServer{cloud: newCloud(rates)}, http.NewServeMux()
	mux.HandleFunc("GET "+zones, s.listZones)
	mux.HandleFunc("PUT "+zones+"/{zone}", s.createZone)
	mux.HandleFunc("GET "+zones+"/{zone}/recordsets", s.in(s.list))
	mux.HandleFunc(zones+"/{zone}/{type}/{name}", s.in(s.set))
	url, client := s.serve(t, via, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer static" {
			s.refuse(w, http.StatusUnauthorized, "InvalidAuthenticationToken")
		} else if wait := s.throttle(azureOperation(r), 1); wait > 0 {
			w.Header().Set("Retry-After", strconv.Itoa(int(wait.Seconds())+1))
			s.refuse(w, http.StatusTooManyRequests, "TooManyRequests")
		} else {
			mux.ServeHTTP(w, r)
		}
	})
	provider, err := azuredns.New(azuredns.Config{Subscription: "sub", ResourceGroup: "group"}, staticToken{}, azcore.ClientOptions{
		Transport: client,
		Cloud:     azcloud.Configuration{Services: map[azcloud.ServiceName]azcloud.ServiceConfiguration{azcloud.ResourceManager: {Endpoint: url, Audience: url}}},
	})
	testbed.Must(t, err)
	return s.subject(provider, "example.com")
}

func (s *azureServer) refuse(w http.ResponseWriter, status int, code string) {
	answer(w, status, object{"error": object{"code": code, "message": "refused"}})
}

func (s *azureServer) in(handle func(http.ResponseWriter, *http.Request, *hostedZone)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if z := s.zone(func(z *hostedZone) bool { return z.name == r.PathValue("zone")+"." }); z != nil {
			handle(w, r, z)
		} else {
			s.refuse(w, http.StatusNotFound, "ParentResourceNotFound")
		}
	}
}

func azureOperation(r *http.Request) string {
	switch {
	case strings.HasSuffix(r.URL.Path, "/recordsets"):
		return "list"
	case r.Method == http.MethodGet:
		return "get"
	case r.Method == http.MethodDelete:
		return "delete"
	case r.Header.Get("If-None-Match") != "":
		return "create"
	}
	return "update"
}

// azurePage answers with one page of all, less the items that show leaves out. So a page can be empty and yet not the last.
func azurePage[T any](s *azureServer, w http.ResponseWriter, r *http.Request, all []T, show func(T) object) {
	query := r.URL.Query()
	from, _ := strconv.Atoi(query.Get("$skipToken"))
	size, err := strconv.Atoi(cmp.Or(query.Get("$top"), "100"))
	if err != nil || size < 1 || size > 1000 {
		s.refuse(w, http.StatusBadRequest, "BadRequest")
		return
	}
	items, next := page(s.cloud, all, from, size)
	shown := []object{}
	for _, item := range items {
		if o := show(item); o != nil {
			shown = append(shown, o)
		}
	}
	body := object{"value": shown}
	if next > 0 {
		query.Set("$skipToken", strconv.Itoa(next))
		body["nextLink"] = "https://" + r.Host + r.URL.Path + "?" + query.Encode()
	}
	answer(w, http.StatusOK, body)
}

func (s *azureServer) listZones(w http.ResponseWriter, r *http.Request) {
	azurePage(s, w, r, s.zones, func(z *hostedZone) object {
		return object{"name": strings.TrimSuffix(z.name, "."), "location": "global"}
	})
}

func (s *azureServer) createZone(w http.ResponseWriter, r *http.Request) {
	var in struct{ Location string }
	if name := r.PathValue("zone"); json.NewDecoder(r.Body).Decode(&in) != nil || in.Location != "global" || strings.HasSuffix(name, ".") {
		s.refuse(w, http.StatusBadRequest, "BadRequest")
	} else {
		s.addZone(name+".", "")
		answer(w, http.StatusCreated, object{"name": name, "location": "global"})
	}
}

func azureName(set record, z *hostedZone) string {
	if set.name == z.name {
		return "@"
	}
	return strings.TrimSuffix(set.name, "."+z.name)
}

func azureJSON(set record, z *hostedZone) object {
	properties := object{"TTL": set.ttl, "metadata": set.meta, "targetResource": object{}}
	var list []object
	for _, value := range set.data {
		switch set.kind {
		case "A":
			list = append(list, object{"ipv4Address": value})
		case "AAAA":
			list = append(list, object{"ipv6Address": value})
		case "TXT":
			list = append(list, object{"value": []string{value}})
		case "CNAME":
			properties["CNAMERecord"] = object{"cname": value}
		}
	}
	if set.routed {
		properties["targetResource"] = object{"id": "/subscriptions/sub/address"}
	} else if list != nil {
		properties[set.kind+"Records"] = list
	}
	return object{"name": azureName(set, z), "type": "Microsoft.Network/dnszones/" + set.kind, "etag": set.etag, "properties": properties}
}

func (s *azureServer) list(w http.ResponseWriter, r *http.Request, z *hostedZone) {
	suffix := r.FormValue("$recordsetnamesuffix")
	azurePage(s, w, r, z.records.sorted(), func(set record) object {
		if suffix != "" && !strings.HasSuffix(azureName(set, z), "."+suffix) {
			return nil
		}
		return azureJSON(set, z)
	})
}

func (s *azureServer) set(w http.ResponseWriter, r *http.Request, z *hostedZone) {
	set := record{name: r.PathValue("name") + "." + z.name, kind: r.PathValue("type")}
	old, exists := z.records[set.key()]
	match, absent := r.Header.Get("If-Match"), r.Header.Get("If-None-Match") == "*"
	switch {
	case r.Method == http.MethodGet && exists:
		answer(w, http.StatusOK, azureJSON(old, z))
	case r.Method == http.MethodGet:
		s.refuse(w, http.StatusNotFound, "NotFound")
	case s.denied[set.name]:
		s.refuse(w, http.StatusForbidden, "AuthorizationFailed")
	case match == "" && !absent:
		s.refuse(w, http.StatusBadRequest, "ThisServerTakesNoChangeWithoutAPrecondition")
	case absent && exists || match != "" && match != old.etag:
		s.refuse(w, http.StatusPreconditionFailed, "PreconditionFailed")
	case r.Method == http.MethodDelete:
		delete(z.records, set.key())
		s.commit(z)
	default:
		s.put(w, r, z, set)
	}
}

func (s *azureServer) put(w http.ResponseWriter, r *http.Request, z *hostedZone, set record) {
	var in struct {
		Properties struct {
			TTL                   int64
			Metadata              map[string]string
			ARecords, AAAARecords []struct{ IPv4Address, IPv6Address string }
			TXTRecords            []struct{ Value []string }
			CNAMERecord           *struct{ CNAME string }
		}
	}
	err := json.NewDecoder(r.Body).Decode(&in)
	p := in.Properties
	for _, address := range append(p.ARecords, p.AAAARecords...) {
		set.data = append(set.data, address.IPv4Address+address.IPv6Address)
	}
	for _, text := range p.TXTRecords {
		set.data = append(set.data, strings.Join(text.Value, ""))
	}
	if p.CNAMERecord != nil {
		set.data = append(set.data, p.CNAMERecord.CNAME)
	}
	s.versions++
	set.ttl, set.meta, set.etag = p.TTL, p.Metadata, fmt.Sprint("v", s.versions)
	switch {
	case err != nil || len(set.data) > 20 || len(z.records) >= 10000:
		s.refuse(w, http.StatusBadRequest, "BadRequest")
	case z.records.clashes(set):
		s.refuse(w, http.StatusConflict, "Conflict")
	case strings.HasPrefix(set.name, lostAnswer+"."):
		z.records[set.key()] = set
		s.refuse(w, http.StatusGatewayTimeout, "GatewayTimeout")
	default:
		z.records[set.key()] = set
		s.commit(z)
		answer(w, http.StatusOK, azureJSON(set, z))
	}
}

// lostAnswer is the label of names whose writes are made and answered with a time-out.
const lostAnswer = "lost"

func TestAzureKeepsTheMarkOfASetWhoseAnswerWasLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := startAzure(t, inMemory).domain(t, "fed")
		mark, a := d.set("_mark."+lostAnswer, "TXT", "mine"), d.set(lostAnswer, "A", "192.0.2.1")
		d.apply(t, create(mark), create(a))
		d.holds(t, mark, a)
		d.apply(t, remove(a))
	})
}

func TestAzureReadsAFullZoneInFullPages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startAzure(t, inMemory)
		d := s.domain(t, "ours")
		const others, ours = 2500, 7499
		for i := range others + ours {
			domain := d.name
			if i < others {
				domain = "earlier.example.com"
			}
			s.cloud.seed(record{name: fmt.Sprintf("web-%d.%s.", i, domain), kind: "A", ttl: 180, data: []string{"192.0.2.1"}})
		}
		for i := range 1000 {
			s.cloud.addZone(fmt.Sprintf("more-%d.test.", i), "")
		}
		sets, err := d.List(t.Context(), d.zone, d.name)
		testbed.Must(t, errors.Join(err, testbed.Equal("sets", len(sets), ours), testbed.Equal("requests", s.cloud.counted(), counts{continued: 9})))
		zones, err := d.Zones(t.Context())
		testbed.Must(t, errors.Join(err, testbed.Equal("zones", len(zones), otherZones+1+1000)))
	})
}

func TestAzureReadingsKeepToTheirRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := startAzure(t, inMemory).domain(t, "fed")
		for range 150 {
			d.holds(t)
		}
		testbed.Must(t, testbed.Equal("throttled requests", d.cloud.counted().throttled, 0))
	})
}
