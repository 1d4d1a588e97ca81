// The JSON records of the ground station's HTTP API, which src/ground/ serializes. Only the type checker reads this.

/** @typedef {"confirmed" | "rejected"} ReviewStatus */
/** @typedef {"defect" | "not_seen_well" | "nothing_found" | "not_visited"} TowerStatus */
/** @typedef {"triangulated" | "rangefinder" | "tower_list" | "string_length" | "camera"} LocalizationMethod */
/** @typedef {{ latitude: number, longitude: number }} GeoPoint */
/** @typedef {[latitude: number, longitude: number]} TrackPoint */

/**
 * The response to `GET /api/state`.
 * @typedef {object} StateResponse
 * @property {string} cursor The `after` parameter of the next request.
 * @property {boolean} is_whole True for a full snapshot, false for a delta.
 * @property {Finding[]} findings New and updated findings, oldest first.
 * @property {string[]} removed The ids of deleted and merged findings.
 * @property {Tower[] | null} towers New and updated towers, or null if there are none.
 * @property {string[]} removed_towers Tower ids.
 * @property {Drone[]} drones
 * @property {Radio | null} radio
 * @property {TileSource | null} tiles
 */

/** @typedef {"review" | "note" | "repaired" | "detached"} ReviewField */
/** @typedef {string | boolean | null} ReviewValue */
/** @typedef {Record<string, number>} EvidenceRevisions The highest image revision of each merged finding, by id. */

/**
 * An item of the body of `POST /api/reviews`.
 * @typedef {object} ReviewEvent
 * @property {string} id
 * @property {string} finding
 * @property {ReviewField} field
 * @property {ReviewValue} value
 * @property {string | null} author
 * @property {string | null} time RFC 3339 timestamp.
 * @property {EvidenceRevisions} evidence
 * @property {string[]} supersedes Event ids.
 */

/**
 * The optional properties are all absent if the finding has no position.
 * @typedef {object} Finding
 * @property {string} id
 * @property {number} revision
 * @property {number} number
 * @property {number | null} drone
 * @property {string} class
 * @property {number} score
 * @property {string | null} tower
 * @property {string | null} utc RFC 3339 timestamp.
 * @property {number} [latitude]
 * @property {number} [longitude]
 * @property {number} [error_m]
 * @property {LocalizationMethod} [method]
 * @property {number | null} [altitude_msl_m]
 * @property {number | null} [height_above_home_m]
 * @property {string[]} possible_duplicates Finding ids.
 * @property {ReviewStatus | null} review
 * @property {string} note
 * @property {string | null} thumbnail Image URL.
 * @property {string | null} crop Image URL.
 * @property {string | null} context Image URL.
 * @property {[left: number, top: number, right: number, bottom: number] | null} crop_box Normalized to the crop's size.
 * @property {string | null} captured_at ISO 8601, with the offset from UTC if it is known.
 * @property {string | null} inspection
 * @property {"open" | "rejected" | "repaired"} status
 * @property {"new" | "seen_again" | "not_seen_again"} recurrence
 * @property {string | null} tower_id
 * @property {string | null} line
 * @property {ReviewField[]} conflicts
 * @property {string | null} reviewed_by
 * @property {string | null} reviewed_at
 * @property {boolean} reopened
 * @property {boolean} has_unreviewed_evidence
 * @property {EvidenceRevisions} evidence
 * @property {ReviewEvent[]} heads The events that no other supersedes.
 */

/** @typedef {{ kind: "thumbnail" | "crop" | "context", revision: number, path: string }} MemberImage */
/** @typedef {Pick<Finding, "id" | "number" | "drone" | "captured_at" | "inspection"> & { images: MemberImage[] }} Member */
/** @typedef {Finding & { members: Member[], detach_events: ReviewEvent[] }} FindingDetails */

/** @typedef {Finding & GeoPoint} LocatedFinding */

/**
 * @typedef {object} Tower
 * @property {string} id
 * @property {string} tower The tower's name.
 * @property {string | null} line
 * @property {number} latitude
 * @property {number} longitude
 * @property {TowerStatus} verdict
 * @property {string} verdict_text
 * @property {string | null} shortfall_text The reason why coverage is incomplete.
 * @property {string | null} strings_text
 * @property {boolean | null} one_side_only
 * @property {boolean} needs_another_flight
 * @property {string[]} finding_ids
 * @property {string[]} nearby_finding_ids
 * @property {boolean} is_checked
 * @property {string | null} verified_by
 * @property {string | null} verified_at
 */

/**
 * @typedef {object} Drone
 * @property {number} id MAVLink system id.
 * @property {DronePosition | null} position
 * @property {TrackPoint[]} track The points added since the request's cursor.
 * @property {number | null} radio_age_s
 * @property {number | null} ip_age_s
 * @property {DroneHealth | null} health
 */

/** @typedef {GeoPoint & { heading_deg: number | null, age_s: number }} DronePosition */

/**
 * The optional properties are absent if a link fault blocks the drone's status messages.
 * @typedef {object} DroneHealth
 * @property {number} age_s
 * @property {string[]} faults
 * @property {string} [provider]
 * @property {number} [defects]
 * @property {number} [backlog]
 */

/** @typedef {{ address: string, is_open: boolean }} Radio */
/** @typedef {{ url: string, max_zoom: number }} TileSource */

export {};
