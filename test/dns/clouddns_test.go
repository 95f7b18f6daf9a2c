package dns

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/oauth2"
	"google.golang.org/api/option"

	"github.com/flyball-io/flyball/internal/federation/dns/clouddns"
	"github.com/flyball-io/flyball/test/testbed"
)

type cloudDNSServer struct{ *cloud }

// startCloudDNS also serves the file's token-url, whose token is the only one that the API takes.
// The project's quota is 600 requests a minute.
func startCloudDNS(t *testing.T, via network) subject {
	const zones = "/dns/v1/projects/shop/managedZones"
	s, mux := cloudDNSServer{newCloud(map[string]*allowance{"requests": {most: 600, period: time.Minute}})}, http.NewServeMux()
	mux.HandleFunc("GET "+zones, s.listZones)
	mux.HandleFunc("POST "+zones, s.createZone)
	mux.HandleFunc("GET "+zones+"/{zone}/rrsets", s.in(s.list))
	mux.HandleFunc("POST "+zones+"/{zone}/changes", s.in(s.change))
	url, client := s.serve(t, via, func(w http.ResponseWriter, r *http.Request) {
		switch bearer := r.Header.Get("Authorization"); {
		case r.URL.Path == "/token":
			if body, _ := io.ReadAll(r.Body); r.Method != http.MethodPost || string(body) != `{"projectNumber":1}` || bearer != "Bearer instance" {
				s.refuse(w, http.StatusForbidden, "forbidden")
				return
			}
			answer(w, http.StatusOK, object{"accessToken": "exchanged", "expireTime": time.Now().Add(time.Hour)})
		case bearer != "Bearer exchanged":
			s.refuse(w, http.StatusUnauthorized, "authError")
		case s.throttle("requests", 1) == 0:
			mux.ServeHTTP(w, r)
		case s.throttled%2 == 0:
			s.refuse(w, http.StatusTooManyRequests, "rateLimitExceeded")
		default:
			s.refuse(w, http.StatusForbidden, "rateLimitExceeded")
		}
	})
	config, err := clouddns.Load(save(t, "[Global]\nproject-id = shop\ntoken-url = "+url+"/token\ntoken-body = \"{\\\"projectNumber\\\":1}\"\n"))
	testbed.Must(t, err)
	ctx := context.WithValue(t.Context(), oauth2.HTTPClient, client)
	tokens := config.Exchange(ctx, oauth2.StaticTokenSource(&oauth2.Token{AccessToken: "instance"}))
	provider, err := clouddns.New(ctx, config.Project, option.WithEndpoint(url), option.WithHTTPClient(oauth2.NewClient(ctx, tokens)))
	testbed.Must(t, err)
	return s.subject(provider, "1120")
}

func (s cloudDNSServer) refuse(w http.ResponseWriter, status int, reason string) {
	answer(w, status, object{"error": object{"code": status, "message": reason, "errors": []object{{"reason": reason}}}})
}

func (s cloudDNSServer) in(handle func(http.ResponseWriter, *http.Request, *hostedZone)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if z := s.zone(func(z *hostedZone) bool { return z.handle == r.PathValue("zone") }); z != nil {
			handle(w, r, z)
		} else {
			s.refuse(w, http.StatusNotFound, "notFound")
		}
	}
}

func (s cloudDNSServer) page(w http.ResponseWriter, r *http.Request, field string, all []object) {
	from, _ := strconv.Atoi(r.FormValue("pageToken"))
	items, next := page(s.cloud, all, from, 100)
	body := object{field: items}
	if next > 0 {
		body["nextPageToken"] = strconv.Itoa(next)
	}
	answer(w, http.StatusOK, body)
}

func (s cloudDNSServer) zoneJSON(i int) object {
	return object{"id": fmt.Sprint(1000 + i), "name": s.zones[i].handle, "dnsName": s.zones[i].name}
}

func (s cloudDNSServer) listZones(w http.ResponseWriter, r *http.Request) {
	var all []object
	for i := range s.zones {
		all = append(all, s.zoneJSON(i))
	}
	s.page(w, r, "managedZones", all)
}

var resourceName = regexp.MustCompile(`^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$`)

func (s cloudDNSServer) createZone(w http.ResponseWriter, r *http.Request) {
	var in struct{ Name, DNSName, Description string }
	if json.NewDecoder(r.Body).Decode(&in) != nil || !resourceName.MatchString(in.Name) || !strings.HasSuffix(in.DNSName, ".") || in.Description == "" {
		s.refuse(w, http.StatusBadRequest, "invalid")
		return
	}
	answer(w, http.StatusOK, s.zoneJSON(s.addZone(in.DNSName, in.Name)))
}

func (s cloudDNSServer) list(w http.ResponseWriter, r *http.Request, z *hostedZone) {
	var all []object
	for _, set := range z.records.sorted() {
		item := object{"name": set.name, "type": set.kind, "ttl": set.ttl, "rrdatas": set.data}
		if set.routed {
			item["rrdatas"], item["routingPolicy"] = nil, object{"wrr": object{"items": []object{{"weight": 1, "rrdatas": set.data}}}}
		}
		all = append(all, item)
	}
	s.page(w, r, "rrsets", all)
}

func (s cloudDNSServer) change(w http.ResponseWriter, r *http.Request, z *hostedZone) {
	var in struct {
		Deletions, Additions []struct {
			Name, Type string
			TTL        int64
			Rrdatas    []string
		}
	}
	if json.NewDecoder(r.Body).Decode(&in) != nil || len(in.Deletions)+len(in.Additions) == 0 {
		s.refuse(w, http.StatusBadRequest, "required")
		return
	}
	next, size := maps.Clone(z.records), 0
	for i, c := range append(in.Deletions, in.Additions...) {
		set, deleting := record{name: c.Name, kind: c.Type, ttl: c.TTL, data: c.Rrdatas}, i < len(in.Deletions)
		old, exists := next[set.key()]
		size += len(strings.Join(set.data, ""))
		switch {
		case len(in.Deletions) > 1000 || len(in.Additions) > 1000 || size > 100000 || len(set.data) > 100:
			s.refuse(w, http.StatusForbidden, "quotaExceeded")
		case s.denied[set.name]:
			s.refuse(w, http.StatusForbidden, "forbidden")
		case !strings.HasSuffix(set.name, z.name) || set.kind == "CNAME" && !strings.HasSuffix(set.data[0], "."):
			s.refuse(w, http.StatusBadRequest, "invalid")
		case deleting && !exists:
			s.refuse(w, http.StatusNotFound, "notFound")
		case deleting && !old.matches(set):
			s.refuse(w, http.StatusPreconditionFailed, "conditionNotMet")
		case deleting:
			delete(next, set.key())
			continue
		case exists:
			s.refuse(w, http.StatusConflict, "alreadyExists")
		case next.clashes(set):
			s.refuse(w, http.StatusBadRequest, "cnameResourceRecordSetConflict")
		default:
			next[set.key()] = set
			continue
		}
		return
	}
	z.records = next
	s.commit(z)
	answer(w, http.StatusOK, object{"id": "1", "status": "pending"})
}
