import { describeModel } from './suite.js';

describeModel('sqlite', { first: 1, count: 30 });
