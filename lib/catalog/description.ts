/** How a column's text becomes JSON. */
export interface ValueType {
  /** The OID of the type beneath any domains and, for an array, of its elements. */
  base: number;
  /** How many array types are wrapped around `base`: 0 for a scalar, 2 for an array of a domain over an array. */
  depth: number;
  /** What separates the array's elements: a comma for all but `box`. */
  delimiter: string;
}

export interface ColumnDescription {
  /** Null if the column is known from a Relation message alone. */
  attnum: number | null;
  name: string;
  /** As `format_type` spells it. */
  type: string;
  typeOid: number;
  typmod: number;
  value: ValueType;
  nullable: boolean;
  default: string | null;
  /** The text of what rows older than the column hold. */
  missing: string | null;
}

/** One relation as the catalog showed it. */
export interface Description {
  oid: number;
  schema: string;
  name: string;
  columns: ColumnDescription[];
  /** The attnums of the replica identity index, else of the primary key. */
  key: number[];
}

/** All that one statement did to the catalog. */
export interface Statement {
  relations: Description[];
}
