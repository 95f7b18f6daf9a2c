package azuredns

import (
	"path"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/dns/armdns"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/internal/federation/dns/zone"
)

// Each set that is written has this metadata, which tells it from another writer's with the same values.
const signatureKey, signature = "heritage", "flyball"

func signed(set *armdns.RecordSet) bool {
	return set.Properties != nil && ptr.Deref(set.Properties.Metadata[signatureKey], "") == signature
}

func relative(name string, z zone.Zone) string { return strings.TrimSuffix(name, "."+z.Name) }

func recordSet(s zone.Set) armdns.RecordSet {
	p := &armdns.RecordSetProperties{TTL: &s.TTL, Metadata: map[string]*string{signatureKey: new(signature)}}
	for _, value := range s.Values {
		switch s.Type {
		case zone.A:
			p.ARecords = append(p.ARecords, &armdns.ARecord{IPv4Address: &value})
		case zone.AAAA:
			p.AaaaRecords = append(p.AaaaRecords, &armdns.AaaaRecord{IPv6Address: &value})
		case zone.CNAME:
			p.CnameRecord = &armdns.CnameRecord{Cname: &value}
		case zone.TXT:
			p.TxtRecords = append(p.TxtRecords, &armdns.TxtRecord{Value: []*string{&value}})
		}
	}
	return armdns.RecordSet{Properties: p}
}

func setOf(listed *armdns.RecordSet, z zone.Zone) zone.Set {
	p := ptr.Deref(listed.Properties, armdns.RecordSetProperties{})
	s := zone.Set{
		// The apex, "@", comes out as the zone's own name.
		Name: strings.TrimPrefix(zone.Canonical(ptr.Deref(listed.Name, "")+"."+z.Name), "@."),
		// The type is as in Microsoft.Network/dnszones/A.
		Type: zone.Type(path.Base(ptr.Deref(listed.Type, ""))),
		TTL:  ptr.Deref(p.TTL, 0), ETag: ptr.Deref(listed.Etag, ""),
		Special: p.TargetResource != nil && p.TargetResource.ID != nil,
	}
	for _, r := range p.ARecords {
		s.Values = append(s.Values, ptr.Deref(r.IPv4Address, ""))
	}
	for _, r := range p.AaaaRecords {
		s.Values = append(s.Values, ptr.Deref(r.IPv6Address, ""))
	}
	if p.CnameRecord != nil {
		s.Values = append(s.Values, zone.Canonical(ptr.Deref(p.CnameRecord.Cname, "")))
	}
	for _, r := range p.TxtRecords {
		var text strings.Builder
		for _, part := range r.Value {
			text.WriteString(ptr.Deref(part, ""))
		}
		s.Values = append(s.Values, text.String())
	}
	return s
}
