/** Where a decorator stands: on a class, or on one of its methods. */
export interface Place {
  type: Function;
  method?: string;
}

export const labelOf = ({ type, method }: Place): string => (method ? `${type.name}.${method}` : type.name);
