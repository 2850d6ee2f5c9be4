package header

// Tag names an entry. The numbers are those of rpm's rpmtag.h.
type Tag uint32

// A region is a range of entries that signatures and digests cover. These tags mark the regions.
const (
	Signatures Tag = 62
	Immutable  Tag = 63
)

// These tags are in the signature header. rpm copies them into the header of an installed package.
const (
	SigSize         Tag = 257
	SigPGP          Tag = 259
	SigMD5          Tag = 261
	SigGPG          Tag = 262
	DSASignature    Tag = 267
	RSASignature    Tag = 268
	SHA1            Tag = 269
	LongSigSize     Tag = 270
	LongArchiveSize Tag = 271
	SHA256          Tag = 273
	OpenPGP         Tag = 278
	SHA3            Tag = 279
)

// Tags of the signature header whose numbers mean something else in the main one.
const (
	LegacySize        Tag = 1000
	LegacyPGP         Tag = 1002
	LegacyMD5         Tag = 1004
	LegacyGPG         Tag = 1005
	LegacyArchiveSize Tag = 1007
)

// Tags about the package.
const (
	Name              Tag = 1000
	Version           Tag = 1001
	Release           Tag = 1002
	Epoch             Tag = 1003
	InstallTime       Tag = 1008
	License           Tag = 1014
	Group             Tag = 1016
	URL               Tag = 1020
	OS                Tag = 1021
	Arch              Tag = 1022
	SourceRPM         Tag = 1044
	ArchiveSize       Tag = 1046
	SourcePackage     Tag = 1106
	PayloadFormat     Tag = 1124
	PayloadCompressor Tag = 1125
	InstallColor      Tag = 1127
	InstallTID        Tag = 1128
	PayloadDigest     Tag = 5092
	PayloadDigestAlgo Tag = 5093
	Format            Tag = 5114
)

// Tags with a value for each file.
const (
	FileSizes      Tag = 1028
	FileStates     Tag = 1029
	FileModes      Tag = 1030
	FileRdevs      Tag = 1033
	FileMTimes     Tag = 1034
	FileDigests    Tag = 1035
	FileLinks      Tag = 1036
	FileFlags      Tag = 1037
	FileOwners     Tag = 1039
	FileGroups     Tag = 1040
	FileDevices    Tag = 1095
	FileInodes     Tag = 1096
	DirIndexes     Tag = 1116
	BaseNames      Tag = 1117
	DirNames       Tag = 1118
	OrigDirIndexes Tag = 1119
	OrigBaseNames  Tag = 1120
	OrigDirNames   Tag = 1121
	LongFileSizes  Tag = 5008
	FileCaps       Tag = 5010
	FileDigestAlgo Tag = 5011
)

// Tags of dependencies.
const (
	ProvideName     Tag = 1047
	ProvideFlags    Tag = 1112
	ProvideVersion  Tag = 1113
	RequireName     Tag = 1049
	RequireFlags    Tag = 1048
	RequireVersion  Tag = 1050
	ConflictName    Tag = 1054
	ConflictFlags   Tag = 1053
	ConflictVersion Tag = 1055
	ObsoleteName    Tag = 1090
	ObsoleteFlags   Tag = 1114
	ObsoleteVersion Tag = 1115
	RecommendName   Tag = 5046
	SuggestName     Tag = 5049
	SupplementName  Tag = 5052
	EnhanceName     Tag = 5055
)

// Tags of scriptlets and triggers.
const (
	PreIn                   Tag = 1023
	PostIn                  Tag = 1024
	PreUn                   Tag = 1025
	PostUn                  Tag = 1026
	PreTrans                Tag = 1151
	PostTrans               Tag = 1152
	PreInProg               Tag = 1085
	PostInProg              Tag = 1086
	PreUnProg               Tag = 1087
	PostUnProg              Tag = 1088
	PreTransProg            Tag = 1153
	PostTransProg           Tag = 1154
	TriggerScripts          Tag = 1065
	TriggerName             Tag = 1066
	TriggerVersion          Tag = 1067
	TriggerFlags            Tag = 1068
	TriggerIndex            Tag = 1069
	TriggerProg             Tag = 1092
	FileTriggerScripts      Tag = 5066
	FileTriggerProg         Tag = 5067
	FileTriggerName         Tag = 5069
	FileTriggerIndex        Tag = 5070
	FileTriggerFlags        Tag = 5072
	TransFileTriggerScripts Tag = 5076
	TransFileTriggerProg    Tag = 5077
	TransFileTriggerName    Tag = 5079
	TransFileTriggerIndex   Tag = 5080
	TransFileTriggerFlags   Tag = 5082
)
