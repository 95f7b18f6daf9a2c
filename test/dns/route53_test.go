package dns

import (
	"encoding/xml"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/flyball-io/flyball/internal/federation/dns/route53"
)

type route53Server struct{ *cloud }

// startRoute53 takes five requests a second. A test may add limits on "batches" and on "changes".
func startRoute53(t *testing.T, via network) subject {
	s, mux := &route53Server{newCloud(map[string]*allowance{"requests": {most: 5, period: time.Second}})}, http.NewServeMux()
	mux.HandleFunc("GET /2013-04-01/hostedzone", s.listZones)
	mux.HandleFunc("POST /2013-04-01/hostedzone", s.createZone)
	mux.HandleFunc("/2013-04-01/hostedzone/{id}/rrset", s.sets)
	mux.HandleFunc("/2013-04-01/hostedzone/{id}/rrset/", s.sets)
	url, client := s.serve(t, via, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case !strings.Contains(r.Header.Get("Authorization"), "Credential=test-key/"):
			s.refuse(w, http.StatusForbidden, "InvalidClientTokenId")
		case s.throttle("requests", 1) > 0:
			s.refuse(w, http.StatusBadRequest, "Throttling")
		default:
			mux.ServeHTTP(w, r)
		}
	})
	return s.subject(route53.New(aws.Config{
		Region: "us-east-1", BaseEndpoint: &url, HTTPClient: client, Credentials: credentials.NewStaticCredentialsProvider("test-key", "test-secret", ""),
	}), "Z120")
}

func (s *route53Server) refuse(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, `<ErrorResponse><Error><Type>Sender</Type><Code>%s</Code><Message>refused</Message></Error></ErrorResponse>`, code)
}

func (s *route53Server) zoneXML(i int) string {
	return fmt.Sprintf(`<HostedZone><Id>/hostedzone/Z%d</Id><Name>%s</Name><CallerReference>%s</CallerReference></HostedZone>`, i, s.zones[i].name, s.zones[i].handle)
}

func (s *route53Server) listZones(w http.ResponseWriter, r *http.Request) {
	from, _ := strconv.Atoi(r.FormValue("marker"))
	zones, next := page(s.cloud, s.zones, from, 100)
	var list, more string
	for i := range zones {
		list += s.zoneXML(from + i)
	}
	if next > 0 {
		more = fmt.Sprintf("<NextMarker>%d</NextMarker>", next)
	}
	_, _ = fmt.Fprintf(w, `<ListHostedZonesResponse><HostedZones>%s</HostedZones><IsTruncated>%t</IsTruncated>%s</ListHostedZonesResponse>`, list, next > 0, more)
}

func (s *route53Server) createZone(w http.ResponseWriter, r *http.Request) {
	var in struct{ Name, CallerReference string }
	if xml.NewDecoder(r.Body).Decode(&in) != nil || in.CallerReference == "" {
		s.refuse(w, http.StatusBadRequest, "InvalidInput")
		return
	}
	w.WriteHeader(http.StatusCreated)
	_, _ = fmt.Fprintf(w, `<CreateHostedZoneResponse>%s</CreateHostedZoneResponse>`, s.zoneXML(s.addZone(strings.TrimSuffix(in.Name, ".")+".", in.CallerReference)))
}

func (s *route53Server) sets(w http.ResponseWriter, r *http.Request) {
	i, err := strconv.Atoi(strings.TrimPrefix(r.PathValue("id"), "Z"))
	switch {
	case err != nil || i >= len(s.zones):
		s.refuse(w, http.StatusNotFound, "NoSuchHostedZone")
	case r.Method == http.MethodGet:
		s.list(w, r, s.zones[i])
	default:
		s.change(w, r, s.zones[i])
	}
}

// list takes the start as a position, not as a filter.
func (s *route53Server) list(w http.ResponseWriter, r *http.Request, z *hostedZone) {
	start := record{name: r.FormValue("name"), kind: r.FormValue("type"), id: r.FormValue("identifier")}.key()
	all := slices.DeleteFunc(z.records.sorted(), func(set record) bool { return set.key() < start })
	sets, next := page(s.cloud, all, 0, 300)
	var list, more strings.Builder
	for _, set := range sets {
		fmt.Fprintf(&list, "<ResourceRecordSet><Name>%s</Name><Type>%s</Type><TTL>%d</TTL>", strings.ReplaceAll(set.name, "*", `\052`), set.kind, set.ttl)
		if set.routed {
			fmt.Fprintf(&list, "<SetIdentifier>%s</SetIdentifier><Weight>1</Weight>", set.id)
		}
		fmt.Fprintf(&list, "<ResourceRecords><ResourceRecord><Value>%s</Value></ResourceRecord></ResourceRecords></ResourceRecordSet>",
			strings.Join(set.data, "</Value></ResourceRecord><ResourceRecord><Value>"))
	}
	if next > 0 {
		fmt.Fprintf(&more, "<NextRecordName>%s</NextRecordName><NextRecordType>%s</NextRecordType>", all[next].name, all[next].kind)
		if all[next].routed {
			fmt.Fprintf(&more, "<NextRecordIdentifier>%s</NextRecordIdentifier>", all[next].id)
		}
	}
	_, _ = fmt.Fprintf(w, `<ListResourceRecordSetsResponse><ResourceRecordSets>%s</ResourceRecordSets><IsTruncated>%t</IsTruncated>%s</ListResourceRecordSetsResponse>`, &list, next > 0, &more)
}

func (s *route53Server) change(w http.ResponseWriter, r *http.Request, z *hostedZone) {
	var in struct {
		Changes []struct {
			Action string
			Name   string   `xml:"ResourceRecordSet>Name"`
			Type   string   `xml:"ResourceRecordSet>Type"`
			TTL    int64    `xml:"ResourceRecordSet>TTL"`
			Values []string `xml:"ResourceRecordSet>ResourceRecords>ResourceRecord>Value"`
		} `xml:"ChangeBatch>Changes>Change"`
	}
	if xml.NewDecoder(r.Body).Decode(&in) != nil || len(in.Changes) == 0 {
		s.refuse(w, http.StatusBadRequest, "InvalidInput")
		return
	}
	if s.throttle("batches", 1) > 0 {
		s.refuse(w, http.StatusBadRequest, "PriorRequestNotComplete")
		return
	}
	if s.throttle("changes", len(in.Changes)) > 0 {
		s.refuse(w, http.StatusBadRequest, "Throttling")
		return
	}
	next := maps.Clone(z.records)
	var values, characters int
	for _, c := range in.Changes {
		set := record{name: strings.ToLower(strings.TrimSuffix(c.Name, ".")) + ".", kind: c.Type, ttl: c.TTL, data: c.Values}
		old, exists := next[set.key()]
		values, characters = values+len(set.data), characters+len(strings.Join(set.data, ""))
		if s.denied[set.name] {
			s.refuse(w, http.StatusForbidden, "AccessDenied")
			return
		}
		var problem string
		switch {
		case values > 1000 || characters > 32000 || len(set.data) > 400:
			problem = "Number of records or characters limit exceeded"
		case c.Action == "DELETE" && (!exists || !old.matches(set)):
			problem = fmt.Sprintf("Tried to delete resource record set [name='%s', type='%s'] but it was not found or the values do not match", set.name, set.kind)
		case c.Action == "DELETE":
			delete(next, set.key())
		case c.Action != "CREATE":
			problem = "This server takes no change without a precondition"
		case next.has(set.name, set.kind) || next.clashes(set):
			problem = fmt.Sprintf("Tried to create resource record set [name='%s', type='%s'] but it or a conflicting one already exists", set.name, set.kind)
		case !strings.HasSuffix(set.name, z.name) || set.kind == "TXT" && !strings.HasPrefix(set.data[0], `"`):
			problem = "Invalid Resource Record"
		default:
			next[set.key()] = set
		}
		if problem != "" {
			w.WriteHeader(http.StatusBadRequest)
			_, _ = fmt.Fprintf(w, `<InvalidChangeBatch><Messages><Message>%s</Message></Messages></InvalidChangeBatch>`, problem)
			return
		}
	}
	z.records = next
	s.commit(z)
	_, _ = fmt.Fprint(w, `<ChangeResourceRecordSetsResponse><ChangeInfo><Id>/change/C1</Id><Status>PENDING</Status></ChangeInfo></ChangeResourceRecordSetsResponse>`)
}
